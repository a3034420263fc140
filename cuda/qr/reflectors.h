// The memory of reflectors that are stored as whole columns.
#pragma once

#include "cuda/qr/steps.h"
#include "cuda/runtime/memory_pool.h"

namespace batchlin::cuda {

template <class T>
class ReflectorStore {
 public:
  ReflectorStore(const Context& context, int64_t items, int64_t rows, int64_t count)
      : memory_(context.pool, items * (wordRows(rows) + 1) * count * sizeof(T)) {
    T* const v = reinterpret_cast<T*>(memory_.data());
    const int64_t member = wordRows(rows) * count;
    view_ = {v, wordRows(rows), member, v + items * member, count};
  }

  const Reflectors<T>& view() const { return view_; }

 private:
  static int64_t wordRows(int64_t rows) { return ceilDiv(rows, kWordOf<T>) * kWordOf<T>; }

  Workspace memory_;
  Reflectors<T> view_;
};

}  // namespace batchlin::cuda
