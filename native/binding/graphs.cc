// A graph takes steps until it is ended. Only then can a task reach it, so no two threads share it.
#include "native/binding/graphs.h"

#include <string>

namespace batchlin::binding {
namespace {

auto find(Call& call) {
  auto& finished = call.connection().graphs().finished;
  const Handle handle = call.integer("graph");
  const auto found = finished.find(handle);
  if (found == finished.end()) {
    throw Error(ErrorCode::Disposed,
                "Expected a live graph, but received handle " + std::to_string(handle) + ".");
  }
  return found;
}

}  // namespace

Napi::Value beginGraph(Call& call) {
  Connection& connection = call.connection();
  Graphs& graphs = connection.graphs();
  if (graphs.open) throw Error(ErrorCode::Option, "A graph is being recorded already.");
  graphs.open = std::make_shared<Graph>(connection.backend(), connection.ledger());
  graphs.paused = false;
  return Napi::Number::New(call.env(), static_cast<double>(++graphs.lastHandle));
}

void pauseGraph(Call& call) { call.connection().graphs().paused = call.flag("paused"); }

void endGraph(Call& call) {
  const bool asOne = call.flag("asOne");
  Graphs& graphs = call.connection().graphs();
  if (!graphs.open) throw Error(ErrorCode::Option, "No graph is being recorded.");
  const auto graph = graphs.finished[graphs.lastHandle] = std::move(graphs.open);
  call.enqueue(false, these(), these(), [=](Backend&) { graph->finish(asOne); });
}

Napi::Value replayGraph(Call& call) {
  const bool reported = call.flag("reported");
  return call.enqueue(reported, these(), these(),
                      [graph = find(call)->second](Backend&) { graph->replay(); });
}

Napi::Value releaseGraph(Call& call) {
  const bool reported = call.flag("reported");
  Connection& connection = call.connection();
  // The task takes over this thread's reference, so the last one ends on the device's thread.
  auto last = std::move(connection.graphs().finished.extract(find(call)).mapped());
  Task task{.run = [last = std::move(last)] { return 0.0; }, .reported = reported};
  return Napi::Number::New(call.env(), static_cast<double>(connection.submit(std::move(task))));
}

}  // namespace batchlin::binding
