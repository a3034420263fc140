// topK in one pass over each row. Candidates collect in a buffer; whenever it is full it is cut to
// the best k, and the least of those becomes the bar for the rest of the row.
#include <algorithm>
#include <functional>

#include "native/cpu/context.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kElementsPerItem = 1 << 14;
constexpr int64_t kLeastSpare = 64;  // Candidates between two cuts.
constexpr double kCyclesPerElement = 6;

template <class Key>
void selectInRow(const TopKParams params, int64_t row, Ranked<Key>* best, int64_t room) {
  const int64_t k = params.k;
  int64_t count = 0;
  Ranked<Key> bar{};
  const auto cut = [&] {
    std::nth_element(best, best + k - 1, best + count, std::greater());
    bar = best[k - 1];
    count = k;
  };
  for (int64_t index = 0; index < params.width; ++index) {
    const Ranked<Key> entry = rankedAt<Key>(params, row, index);
    if (bar > entry) continue;
    if (count == room) cut();
    best[count++] = entry;
  }
  cut();
  std::sort(best, best + k, std::greater());
  for (int64_t place = 0; place < k; ++place) storeWinner(params, row, place, best[place]);
}

template <class Key>
void select(Context& context, const TopKParams& params) {
  const int64_t perItem = ceilDiv(kElementsPerItem, params.width);
  const int64_t items = ceilDiv(params.rows, perItem);
  const int threads = context.pool.widthFor(items, kCyclesPerElement * params.rows * params.width);
  const int64_t room = std::min(params.width, params.k + std::max(params.k, kLeastSpare));
  const Workspace<Ranked<Key>> buffers(context.memory, threads * room);
  context.pool.forEach(items, threads, [&](int64_t item, int slot) {
    params.watch.reach(1.0 * item / items);
    const int64_t end = std::min((item + 1) * perItem, params.rows);
    for (int64_t row = item * perItem; row < end; ++row) {
      selectInRow(params, row, buffers.data() + slot * room, room);
    }
  });
}

}  // namespace

void topK(Context& context, const TopKParams& params) {
  (params.type == Element::Float64 ? select<uint64_t> : select<uint32_t>)(context, params);
}

}  // namespace batchlin::cpu
