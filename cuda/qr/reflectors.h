// Stored reflectors: their memory, and applying them one at a time or by products.
#pragma once

#include "cuda/qr/steps.h"
#include "cuda/runtime/memory_pool.h"
#include "native/core/qr_plan.h"

namespace batchlin::cuda {

// Lines of workspace start on 32-byte sectors.
template <class T>
int64_t pitchFor(int64_t length) {
  return ceilDiv(length, 2 * kWordOf<T>) * 2 * kWordOf<T>;
}

// Room for `columns` columns of each item, of which the first `count` are to be reflectors.
template <class T>
class ReflectorStore {
 public:
  ReflectorStore(const Context& context, int64_t items, int64_t rows, int64_t columns,
                 int64_t count)
      : memory_(context.pool, items * (wordRows(rows) * columns + count) * sizeof(T)) {
    T* const v = reinterpret_cast<T*>(memory_.data());
    const int64_t member = wordRows(rows) * columns;
    view_ = {v, wordRows(rows), member, v + items * member, count};
  }

  const Reflectors<T>& view() const { return view_; }

 private:
  static int64_t wordRows(int64_t rows) { return ceilDiv(rows, kWordOf<T>) * kWordOf<T>; }

  Workspace memory_;
  Reflectors<T> view_;
};

// Compact-WY updates by a panel of reflectors: two large products, with a substitution between.
template <class T>
class PanelUpdater {
 public:
  // For up to `columns` columns. `planned` is the count of items that fixes the order of the sums.
  PanelUpdater(const Context& context, int items, int64_t planned, int64_t panel, int64_t columns);

  // Of the columns that follow the panel in its own store, by the first reflector first.
  void updateFollowing(const Reflectors<T>& panel, int64_t rows, int width, int64_t columns) const;
  void update(const Reflectors<T>& panel, int64_t rows, int width, const MatrixBatch<T>& target,
              int64_t columns, bool transposed) const;

 private:
  void multiply(const Reflectors<T>& panel, int64_t rows, int width, const MatrixBatch<T>& right,
                int64_t columns, int64_t firstSum) const;
  void subtract(const Reflectors<T>& panel, int64_t rows, int width, const MatrixBatch<T>& target,
                int64_t columns, int64_t firstSum, bool transposed) const;

  const Context& context_;
  const int items_;
  const int64_t planned_;
  Workspace memory_;
  MatrixBatch<T> sums_;  // transpose(V) V, then transpose(V) C.
};

template <class T>
void reflect(const Context& context, const ReflectStep<T>& step, const ReflectorPlan& plan,
             const Watch& watch);

}  // namespace batchlin::cuda
