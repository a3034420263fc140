// One merge of divide and conquer: the eigenvalues and vectors of diag(d) + rho z transpose(z), for
// a tridiagonal matrix whose entries are below 1. A thread serves each entry of d, or a warp where
// `Lanes` is 32. It reads the arrays that all wrote in the step before, in shared or global memory.
//
// Nothing is sorted, and nothing is serial. An entry with a negligible z is an eigenvalue already.
// The others are poles, which are rounded to a grid far finer than the roundoff. Equal poles form a
// cluster, whose z a reflection gathers in its first member. That one finds the root above its
// pole, and the rest are eigenvalues. After Gu and Eisenstat, the vectors come from the z that has
// exactly the computed roots, which keeps them orthogonal however close the poles are.
#pragma once

#include <climits>

#include "cuda/eigh/numbers.cuh"

namespace batchlin::cuda::eigen {

// An eigenvalue of a part of the matrix, and the two ends of its vector.
template <class T>
struct Eigenpair {
  T value, first, last;
};

template <class T>
struct alignas(2 * sizeof(T)) Pole {
  static constexpr T kNone = 64;  // Far above every eigenvalue.
  T at, weight;                   // The weight is rho z².
};

// The root is origin + offset, from the nearer pole. An entry without a root has an offset of 0.
template <class T>
struct alignas(2 * sizeof(T)) Root {
  T origin, offset;
};

// What makes a row of the merge's vectors.
template <class T>
struct alignas(16) Row {
  T at;
  T z;
  T mirror;  // Its entry of the cluster's reflection, I - mirror transpose(mirror).
  T end;     // Of the entry's old vector, at the end that is also an end of the merged part.
};

// An entry's place in the merge of two parts, of `left` and `size - left` rows.
template <class T>
struct MergeEntry {
  int index, left, size;
  T coupling;  // The entry of the matrix that joins the parts.

  __device__ T zOf(const Eigenpair<T>& pair) const {
    return index < left ? pair.last : coupling < 0 ? -pair.first : pair.first;
  }

  __device__ Pole<T> poleOf(const Eigenpair<T>& pair) const {
    constexpr T kGrid = kRoundoff<T> / 8;
    const T z = zOf(pair), pull = fabs(coupling * z);
    if (pull <= kRoundoff<T>) return {Pole<T>::kNone, 0};
    return {rint(pair.value * (1 / kGrid)) * kGrid, pull * fabs(z)};
  }
};

// The poles that equal one, and what else its root needs to know of the others.
template <class T, int Lanes>
struct Cluster {
  T weight = 0, allWeight = 0, next = Pole<T>::kNone;
  int first = INT_MAX;

  __device__ Cluster(const Pole<T>* poles, int size, T at) {
#pragma unroll 4
    for (int i = size - 1 - laneId() % Lanes; i >= 0; i -= Lanes) {
      const Pole<T> pole = poles[i];
      allWeight += pole.weight;
      if (pole.at == at) weight += pole.weight, first = i;
      if (pole.at > at && pole.at < next) next = pole.at;
    }
    weight = foldLanes<Lanes>(weight), allWeight = foldLanes<Lanes>(allWeight);
    next = foldLanes<Lanes>(next, Smaller{}), first = foldLanes<Lanes>(first, Smaller{});
  }
};

// The secular function 1 + sum of weight / (pole - x) at a root's estimate. With that at t times
// the offset, `slope` is the derivative by t, and `bend` half of the second.
template <class T, int Lanes>
struct Secular {
  T value = 0, magnitude = 0, slope = 0, bend = 0;

  __device__ Secular(const Pole<T>* poles, int size, Root<T> root) {
#pragma unroll 4
    for (int i = laneId() % Lanes; i < size; i += Lanes) {
      const Pole<T> pole = poles[i];
      const T inverse = reciprocal((pole.at - root.origin) - root.offset);
      const T term = pole.weight * inverse, ratio = root.offset * inverse, first = term * ratio;
      value += term, magnitude += fabs(term), slope += first;
      bend = fma(first, ratio, bend);
    }
    value = 1 + foldLanes<Lanes>(value), magnitude = 1 + foldLanes<Lanes>(magnitude);
    slope = foldLanes<Lanes>(slope), bend = foldLanes<Lanes>(bend);
  }
};

// Gragg's step: the t at which a constant, a pole at the origin and one beyond the root add up to
// zero, when they match the function and its two derivatives. `nearness` is the offset over the
// distance to the pole beyond. The weight at the origin is at least `least`.
template <class T>
__device__ __forceinline__ T graggStep(T value, T slope, T bend, T nearness, T least) {
  const T span = 1 + nearness, over = reciprocal(span);
  const T near = fmax((nearness * slope - bend) * over, least), far = fmax(slope - near, T{0});
  const T constant = value + near;
  const T a = far - constant * nearness, b = constant * span + near * nearness - far;
  const T c = near * span, squares = fmax(b * b + 4 * a * c, std::numeric_limits<T>::min());
  const T sum = fabs(b) + squares * inverseRoot(squares);
  return (b > 0 ? 2 * c : sum) * reciprocal(b > 0 ? sum : 2 * a);
}

// The root above a cluster. It starts halfway to the next pole, and goes toward the nearer one.
template <class T, int Lanes>
__device__ __forceinline__ Root<T> findRoot(const Pole<T>* poles, int size, T at,
                                            const Cluster<T, Lanes>& cluster, int32_t* fault) {
  constexpr int kMostSteps = 80;
  // The error after a step is about the cube of the step.
  constexpr T kLastStep = sizeof(T) == 8 ? T(2e-6) : T(2e-3);
  const bool isLast = cluster.next == Pole<T>::kNone;
  const T gap = cluster.next - at;
  T origin = at, sign = 1, weight = cluster.weight;
  T distance = isLast ? cluster.allWeight : gap / 2, low = 0, high = distance * T{1.5};
  for (int step = 0; step < kMostSteps; ++step) {
    Secular<T, Lanes> f(poles, size, {origin, sign * distance});
    if (step == 0 && !isLast && f.value < 0) {
      origin = cluster.next, sign = -1, f.slope = -f.slope;
      // No weight is less.
      weight = kRoundoff<T> * kRoundoff<T>;
    }
    const T value = sign * f.value;
    if (fabs(value) <= (step + 1) * kRoundoff<T> * f.magnitude) return {origin, sign * distance};
    (value > 0 ? high : low) = distance;
    const T nearness = isLast ? 0 : distance * reciprocal(gap - distance);
    const T t =
        graggStep(value, sign * f.slope, sign * f.bend, nearness, weight * reciprocal(distance));
    distance *= t;
    if (fabs(t - 1) < kLastStep) return {origin, sign * distance};
    if (!(distance > low && distance < high)) distance = (low + high) / 2;
    if (high - low <= 8 * kRoundoff<T> * high) return {origin, sign * distance};
  }
  *fault = 1;
  return {origin, sign * distance};
}

// An entry after the first step: its root, and its part in its cluster.
template <class T>
struct Solved {
  Root<T> root;
  T share, mirror;  // The share is its z over the norm of the cluster's.
};

template <int Lanes = 1, class T>
__device__ __forceinline__ Solved<T> solveEntry(const Pole<T>* poles, const MergeEntry<T>& entry,
                                                const Eigenpair<T>& pair, int32_t* fault) {
  const Pole<T> pole = poles[entry.index];
  Solved<T> solved{{pair.value, 0}, 0, 0};
  if (pole.weight == 0) return solved;
  const Cluster<T, Lanes> cluster(poles, entry.size, pole.at);
  const bool leads = cluster.first == entry.index;
  solved.share = copysign(T{1}, entry.zOf(pair));
  if (cluster.weight != pole.weight || !leads) {
    const T own = sqrt(pole.weight / cluster.weight);
    const T lead = 1 + sqrt(poles[cluster.first].weight / cluster.weight);
    solved.mirror = solved.share * (leads ? lead : own) * inverseRoot(lead);
    solved.share *= own;
  } else {
    // Others of its cluster may be too light to change the sum.
    solved.mirror = solved.share * T(1.4142135623730951);
  }
  if (leads) solved.root = findRoot(poles, entry.size, pole.at, cluster, fault);
  return solved;
}

// The second step. Each root is set against the pole below it, so the product stays in range.
template <int Lanes = 1, class T>
__device__ __forceinline__ Row<T> rowOf(const Pole<T>* poles, const Root<T>* roots,
                                        const MergeEntry<T>& entry, const Eigenpair<T>& pair,
                                        const Solved<T>& solved) {
  const T at = poles[entry.index].at, end = entry.index < entry.left ? pair.first : pair.last;
  if (at == Pole<T>::kNone) return {at, 0, 0, end};
  T product = 1, own = 0;
#pragma unroll 4
  for (int j = laneId() % Lanes; j < entry.size; j += Lanes) {
    const Root<T> root = roots[j];
    const T toRoot = (root.origin - at) + root.offset, toPole = poles[j].at - at;
    const T ratio = toRoot * reciprocal(toPole);
    if (root.offset != 0 && toPole != 0) product *= ratio;
    if (root.offset != 0 && toPole == 0) own = toRoot;
  }
  product = foldLanes<Lanes>(product, Times{}) * foldLanes<Lanes>(own);
  return {at, solved.share * product * inverseRoot(product), solved.mirror, end};
}

// The third step: a column of the merge's vectors, and the eigenpair that it makes.
template <class T, int Lanes = 1>
class Column {
 public:
  __device__ Column(const Row<T>* rows, const MergeEntry<T>& entry, Root<T> root)
      : root_(root), index_(entry.index), at_(rows[index_].at), mirror_(rows[index_].mirror) {
    T squares = 0, ends[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll 4
      for (int i = half * entry.left + laneId() % Lanes; i < (half ? entry.size : entry.left);
           i += Lanes) {
        const Row<T> row = rows[i];
        const T x = (*this)(row, i);
        squares = fma(x, x, squares), ends[half] = fma(x, row.end, ends[half]);
      }
    }
    scale_ = inverseRoot(foldLanes<Lanes>(squares));
    pair_ = {root.origin + root.offset, foldLanes<Lanes>(ends[0]) * scale_,
             foldLanes<Lanes>(ends[1]) * scale_};
  }

  // Times scale(), this is its entry in row i.
  __device__ T operator()(const Row<T>& row, int i) const {
    const T ofRoot = row.z * reciprocal((row.at - root_.origin) - root_.offset);
    const T mirrored = fma(-row.mirror, row.at == at_ ? mirror_ : T{0}, i == index_ ? T{1} : T{0});
    return root_.offset != 0 ? ofRoot : mirrored;
  }

  __device__ T scale() const { return scale_; }
  __device__ const Eigenpair<T>& pair() const { return pair_; }

 private:
  Root<T> root_;
  int index_;
  T at_, mirror_, scale_;
  Eigenpair<T> pair_;
};

// How many of the values come before this one in rising order. value(i) gives each.
template <class T, int Lanes = 1, class Value>
__device__ __forceinline__ int rankOf(int index, int size, Value value) {
  const T own = value(index);
  int rank = 0;
#pragma unroll 4
  for (int i = laneId() % Lanes; i < size; i += Lanes) {
    const T other = value(i);
    rank += other < own || (other == own && i < index);
  }
  return foldLanes<Lanes>(rank);
}

}  // namespace batchlin::cuda::eigen
