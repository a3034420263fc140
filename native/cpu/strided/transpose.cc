// A copy that swaps the last two axes, in blocks whose rows and columns both stay in the cache.
#include "native/cpu/runtime/tally.h"
#include "native/cpu/strided/special.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kSide = 128, kElementsPerItem = kSide * kSide;
constexpr int64_t kLeastElements = 16;  // A smaller matrix leaves most of a register tile empty.
constexpr double kCyclesPerElement = 3;

// `rows` and `columns` are the input's. Elements are only moved, so T stands for their size.
template <class T>
void transposeAll(Context& context, const MapParams& params, int64_t rows, int64_t columns) {
  const int64_t size = rows * columns, batch = params.axes.count / size;
  const int64_t height = std::min(rows, kElementsPerItem / std::min(columns, kSide));
  const int64_t width = std::min(columns, kElementsPerItem / std::min(rows, kSide));
  const int64_t across = ceilDiv(columns, width), blocks = ceilDiv(rows, height) * across;
  const int64_t perItem = std::max<int64_t>(kElementsPerItem / size, 1);
  const int64_t items = ceilDiv(batch, perItem) * blocks;
  const int threads = context.pool.widthFor(items, kCyclesPerElement * params.axes.count);
  Tally tally(params.watch, items);
  context.pool.forEach(items, threads, [&](int64_t item, int) {
    const int64_t first = item / blocks * perItem, block = item % blocks;
    const int64_t top = block / across * height, left = block % across * width;
    const int64_t ownRows = std::min(height, rows - top),
                  ownColumns = std::min(width, columns - left);
    for (int64_t member = first; member < std::min(first + perItem, batch); ++member) {
      const T* from =
          static_cast<const T*>(params.inputs[0].data) + member * size + top * columns + left;
      T* const to = static_cast<T*>(params.out.data) + member * size + left * rows + top;
      if (blocks > 1) {
        // The kernel walks down the columns, which the processor cannot foresee.
        Lookahead ahead;
        ahead.add(from, sizeof(T), ownRows, columns, ownColumns, 1);
        ahead.pace(1);
        ahead.advance();
      }
      context.kernels.of<T>().transposeBlock(from, columns, ownRows, ownColumns, to, rows);
    }
    tally.add(1);
  });
}

}  // namespace

bool mapAsTranspose(Context& context, const MapParams& params) {
  const Strided &in = params.inputs[0], &out = params.out;
  const int rank = params.axes.rank;
  if (params.op != MapOp::Copy || !in.data || in.type != out.type) return false;
  if (in.type == Element::Float16 || rank < 2 || rank > 3) return false;
  const int64_t rows = params.axes.sizes[rank - 1], columns = params.axes.sizes[rank - 2];
  const int64_t size = rows * columns;
  if (size < kLeastElements || in.strides[rank - 2] != 1 || in.strides[rank - 1] != columns ||
      out.strides[rank - 2] != rows || out.strides[rank - 1] != 1 ||
      (rank == 3 && (in.strides[0] != size || out.strides[0] != size))) {
    return false;
  }
  const auto run = in.type == Element::Float64 ? transposeAll<double> : transposeAll<float>;
  run(context, params, rows, columns);
  return true;
}

}  // namespace batchlin::cpu
