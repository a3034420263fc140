// topK in one pass over each row. Candidates collect in a buffer; whenever it is full it is cut to
// the best k, and the least of those becomes the bar for the rest of the row.
#include <algorithm>
#include <cmath>

#include "native/cpu/context.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kElementsPerItem = 1 << 14;
constexpr int64_t kLeastSpare = 64;  // Candidates between two cuts.
constexpr double kCyclesPerElement = 6;

// Counts the steps of one row's work, so that even a sort can report its progress and be stopped.
class Pace {
 public:
  Pace(const TopKParams& params, int64_t row) : params_(params), row_(row) {}

  void step(int64_t count = 1) {
    if ((pending_ += count) >= kStepsPerLook) look();
  }

 private:
  static constexpr int64_t kStepsPerLook = 1 << 16;

  [[gnu::noinline]] void look() {
    // Roughly: reading, cutting, sorting and storing.
    const double all = params_.width + params_.k * (4 + 1.3 * std::log2(params_.k));
    done_ += std::exchange(pending_, 0);
    params_.watch.reach((row_ + std::min(done_ / all, 1.0)) / params_.rows);
  }

  const TopKParams& params_;
  const int64_t row_;
  int64_t pending_ = 0, done_ = 0;
};

// Counting comparisons slows a sort by a quarter, so it is for long ones that a caller may stop.
template <class Key, bool CountsComparisons>
void selectInRow(const TopKParams params, int64_t row, Ranked<Key>* best, int64_t room, Pace pace) {
  const int64_t k = params.k;
  const auto greater = [&](const Ranked<Key>& a, const Ranked<Key>& b) {
    if constexpr (CountsComparisons) pace.step();
    return a > b;
  };
  int64_t count = 0;
  Ranked<Key> bar{};
  for (int64_t first = 0; first < params.width; first += kElementsPerItem) {
    const int64_t end = std::min(first + kElementsPerItem, params.width);
    for (int64_t index = first; index < end; ++index) {
      const Ranked<Key> entry = rankedAt<Key>(params, row, index);
      if (bar > entry) continue;
      if (count == room) {
        std::nth_element(best, best + k - 1, best + count, greater);
        bar = best[k - 1];
        count = k;
      }
      best[count++] = entry;
    }
    pace.step(end - first);
  }
  std::nth_element(best, best + k, best + count, greater);
  std::sort(best, best + k, greater);
  for (int64_t place = 0; place < k; ++place) {
    storeWinner(params, row, place, best[place]);
    pace.step();
  }
}

template <class Key>
void select(Context& context, const TopKParams& params) {
  const int64_t perItem = ceilDiv(kElementsPerItem, params.width);
  const int64_t items = ceilDiv(params.rows, perItem);
  const int threads = context.pool.widthFor(items, kCyclesPerElement * params.rows * params.width);
  const int64_t room = std::min(params.width, params.k + std::max(params.k, kLeastSpare));
  const Workspace<Ranked<Key>> buffers(context.memory, threads * room);
  const bool counts = params.watch.active() && params.k > kElementsPerItem;
  const auto selectRow = counts ? selectInRow<Key, true> : selectInRow<Key, false>;
  context.pool.forEach(items, threads, [&](int64_t item, int slot) {
    params.watch.reach(1.0 * item / items);
    const int64_t end = std::min((item + 1) * perItem, params.rows);
    for (int64_t row = item * perItem; row < end; ++row) {
      selectRow(params, row, buffers.data() + slot * room, room, Pace(params, row));
    }
  });
}

}  // namespace

void topK(Context& context, const TopKParams& params) {
  (params.type == Element::Float64 ? select<uint64_t> : select<uint32_t>)(context, params);
}

}  // namespace batchlin::cpu
