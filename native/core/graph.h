// Recorded tasks, to be run again and again: as one graph of the device, or else one by one.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "native/core/ledger.h"

namespace batchlin {

// The owner's thread adds the steps. From finish() on it belongs to the back end's thread.
class Graph {
 public:
  struct Step {
    std::vector<Operand> reads, writes;
    std::optional<Failure> fault;
    Ledger::Work work;

    Footprint footprint() const { return {reads, writes, fault ? &*fault : nullptr}; }
  };

  Graph(Backend& backend, Ledger& ledger) : backend_(backend), ledger_(ledger) {}

  void add(Step step) { steps_.push_back(std::move(step)); }
  // `asOne` asks for a graph of the device, where it has them.
  void finish(bool asOne);
  // Does not wait. A failure stays with what it spoils.
  void replay();

 private:
  // A device's graph has the address of each step's flag built in.
  struct Alarm {
    Flag flag;
    std::shared_ptr<Verdict> latest;
  };

  void build();
  void launch();
  void clearFlags();
  void runSteps();

  Backend& backend_;
  Ledger& ledger_;
  std::vector<Step> steps_;
  std::vector<Alarm> alarms_;  // By step.
  bool needsBuilding_ = false;
  std::unique_ptr<DeviceGraph> built_;
};

}  // namespace batchlin
