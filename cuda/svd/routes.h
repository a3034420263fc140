// The routes of the SVD, for svd.cc and for least squares. All keep the contract of
// native/core/svd.h, and only queue work unless they are watched.
#pragma once

#include <algorithm>

#include "cuda/matmul/block_product.h"
#include "cuda/runtime/context.h"
#include "cuda/runtime/memory_pool.h"
#include "native/core/qr_job.h"
#include "native/core/svd_plan.h"
#include "native/core/watch.h"

namespace batchlin::cuda::singular {

// SvdParams, with its type known.
template <class T>
struct Matrices {
  const T* a;
  T *u, *s, *vt;
  int32_t* fault;
  int64_t batch, m, n;
  bool full;

  // The tall form is A, or its transpose if A is wide. It is rows() x order(), and its left vectors
  // are rows() x width().
  __host__ __device__ bool wide() const { return m < n; }
  __host__ __device__ int64_t rows() const { return wide() ? n : m; }
  __host__ __device__ int64_t order() const { return wide() ? m : n; }
  __host__ __device__ int64_t width() const { return full ? rows() : order(); }
  __host__ __device__ int64_t uColumns() const { return wide() ? m : width(); }
  __host__ __device__ int64_t vtRows() const { return wide() ? width() : n; }

  MatrixBatch<T> uView() const { return {u, uColumns(), 1, m * uColumns()}; }
  MatrixBatch<T> vView() const { return {vt, 1, n, vtRows() * n}; }
  MatrixBatch<T> left() const { return wide() ? vView() : uView(); }
  MatrixBatch<T> right() const { return wide() ? uView() : vView(); }

  Matrices part(int64_t first, int64_t count) const {
    Matrices p = *this;
    p.a += first * m * n, p.s += first * order(), p.batch = count;
    p.u = uView().from(first).at, p.vt = vView().from(first).at;
    return p;
  }
};

// Workspace for `count` elements.
template <class T>
class Scratch {
 public:
  Scratch(const Context& context, int64_t count)
      : memory_(context.pool, std::max<int64_t>(count, 1) * sizeof(T)), count_(count) {}

  T* get() const { return reinterpret_cast<T*>(memory_.data()); }

  void clear(const Context& context) const {
    if (count_ == 0) return;
    check(cudaMemsetAsync(get(), 0, count_ * sizeof(T), context.stream), "clearing memory");
  }

 private:
  Workspace memory_;
  int64_t count_;
};

template <class T>
MatrixBatch<T> dense(T* at, int64_t rows, int64_t columns) {
  return {at, columns, 1, rows * columns};
}

template <class T>
Block<T> blockOf(const MatrixBatch<T>& x) {
  return {x.at, x.row, x.column, x.member};
}

template <class T>
void decomposeTiny(const Context& context, const Matrices<T>& p);

template <class T>
void decomposeOnChip(const Context& context, const Matrices<T>& p, const ChipPlan& plan);

// These take the batch as one group. `planned` is the size of a whole group.
template <class T>
void decomposeByDividing(const Context& context, const Matrices<T>& p, const DividedPlan& plan,
                         int64_t planned, const Watch& watch);

template <class T>
void decomposeTall(const Context& context, const Matrices<T>& p, const SvdPlan& plan,
                   const Watch& watch);

// By the plan's core.
template <class T>
void decomposeDirectly(const Context& context, const Matrices<T>& p, const SvdPlan& plan,
                       const Watch& watch) {
  if (plan.core == SvdRoute::Tiny) return decomposeTiny(context, p);
  if (plan.core == SvdRoute::Small) return decomposeOnChip(context, p, plan.chip);
  decomposeByDividing(context, p, plan.divided, plan.groupSize, watch);
}

}  // namespace batchlin::cuda::singular
