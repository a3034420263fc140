// A task adds at most one verdict, which points to those of its inputs. So its cost does not grow
// with the number of faults that its data may depend on.
#include "native/core/ledger.h"

#include <algorithm>
#include <utility>

namespace batchlin {
namespace {

constexpr size_t kFlagsPerPage = 1024;
// A fence keeps the kernels on its two sides from overlapping, so there are few.
constexpr uint64_t kVerdictsPerFence = 64;

Verdicts causesOf(const Footprint& footprint) {
  Verdicts causes;
  for (const Operand& operand : footprint.reads) operand.addVerdicts(causes);
  return causes;
}

void mark(std::span<const Operand> operands, const std::shared_ptr<Verdict>& verdict) {
  for (const Operand& operand : operands) operand.mark(verdict);
}

void requireSound(const Footprint& footprint, const Verdicts& verdicts) {
  for (const auto& verdict : verdicts) {
    if (!verdict->failed()) continue;
    mark(footprint.writes, verdict);
    throw Error(verdict->failure->code, verdict->failure->message);
  }
}

void settle(Verdict& verdict) {
  if (!verdict.flag || std::exchange(*verdict.flag, 0) == 0) verdict.failure.reset();
  const auto cause = std::ranges::find_if(verdict.causes, &Verdict::failed);
  if (cause != verdict.causes.end()) verdict.failure = (*cause)->failure;
  verdict.pending = false;
  verdict.flag.reset();
  verdict.causes.clear();
}

}  // namespace

void spoil(std::span<const Operand> operands, const Failure& failure) {
  mark(operands, std::make_shared<Verdict>(Verdict{failure}));
}

// A long chain of causes would otherwise be destroyed by recursion.
Ledger::~Ledger() {
  for (const auto& verdict : pending_) verdict->causes.clear();
}

double Ledger::run(const Footprint& footprint, bool awaited, const Work& work) {
  const Verdicts causes = causesOf(footprint);
  requireSound(footprint, causes);
  Flag flag;
  double value = 0;
  try {
    if (footprint.fault) flag = takeFlag();
    value = work(backend_, flag.get());
  } catch (...) {
    const Failure failure = currentFailure();
    if (flag) open({}, flag, footprint.fault);  // A kernel that was queued may still set it.
    if (!awaited || failure.code != ErrorCode::NotSymmetric) spoil(footprint.writes, failure);
    if (awaited && !causes.empty()) {
      synchronize();
      requireSound(footprint, causes);
    }
    throw;
  }
  const auto verdict = enter(footprint, std::move(flag));
  if (verdict && awaited) {
    synchronize();
    requireSound(footprint, {verdict});
  }
  prune();
  return value;
}

void Ledger::synchronize() {
  backend_.synchronize();
  settleBefore(fenced_ = opened_);
  fences_.clear();
}

Flag Ledger::takeFlag() {
  if (idleFlags_.empty()) {
    // With room for every flag, giving one back cannot fail.
    idleFlags_.reserve((pages_.size() + 1) * kFlagsPerPage);
    int32_t* const page = pages_.emplace_back(backend_.allocateFlags(kFlagsPerPage)).get();
    for (size_t i = 0; i < kFlagsPerPage; ++i) idleFlags_.push_back(page + i);
  }
  int32_t* const word = idleFlags_.back();
  idleFlags_.pop_back();
  *word = 0;
  return Flag(word, [this](int32_t* idle) { idleFlags_.push_back(idle); });
}

std::shared_ptr<Verdict> Ledger::enter(const Footprint& footprint, Flag flag) {
  Verdicts causes = causesOf(footprint);
  std::shared_ptr<Verdict> verdict;
  if (flag || causes.size() > 1) {
    verdict = open(std::move(causes), std::move(flag), footprint.fault);
  } else if (!causes.empty()) {
    verdict = causes.front();
  }
  mark(footprint.writes, verdict);
  return verdict;
}

void Ledger::redirect(Verdict& verdict, Flag flag) {
  verdict.flag = std::move(flag);
  for (Fence& fence : fences_) fence.end = std::min(fence.end, verdict.serial);
}

void Ledger::prune() {
  if (opened_ - fenced_ < kVerdictsPerFence) return;
  fences_.push_back({backend_.fence(), opened_});
  fenced_ = opened_;
  for (; !fences_.empty() && fences_.front().passed(); fences_.pop_front()) {
    settleBefore(fences_.front().end);
  }
}

std::shared_ptr<Verdict> Ledger::open(Verdicts causes, Flag flag, const Failure* fault) {
  return pending_.emplace_back(
      std::make_shared<Verdict>(Verdict{.failure = fault ? std::optional(*fault) : std::nullopt,
                                        .pending = true,
                                        .flag = std::move(flag),
                                        .causes = std::move(causes),
                                        .serial = opened_++}));
}

void Ledger::settleBefore(uint64_t end) {
  for (; !pending_.empty() && pending_.front()->serial < end; pending_.pop_front()) {
    settle(*pending_.front());
  }
}

}  // namespace batchlin
