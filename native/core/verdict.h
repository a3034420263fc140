// Whether some work failed, which the device may not have said yet.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "native/core/failure.h"

namespace batchlin {

// A word that starts as 0, and that the device sets to report a fault in its data.
using Flag = std::shared_ptr<int32_t>;

struct Verdict;
using Verdicts = std::vector<std::shared_ptr<Verdict>>;

struct Verdict {
  bool failed() const { return !pending && failure; }
  bool cleared() const { return !pending && !failure; }

  std::optional<Failure> failure;  // While pending, what a set flag will mean.
  bool pending = false;
  // These three hold only while it is pending.
  Flag flag{};
  Verdicts causes{};    // Those of what the work read. It fails if one of them does.
  uint64_t serial = 0;  // How many verdicts were opened before it.
};

}  // namespace batchlin
