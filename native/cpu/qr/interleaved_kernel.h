// Householder QR of small dense matrices, one in each lane. Part of body.h.
#pragma once

#include "native/cpu/qr/numerics.h"

// Moves `members` runs of `size` elements into lanes, or out of them. Other lanes arrive as zeros.
template <bool Inward, class T, class Memory>
void interleave(Memory* runs, int members, int size, Vector<T>* vectors) {
  constexpr int L = kLanes<T>;
  if (members < L || size < L) {
    for (int i = 0; i < size; ++i) {
      T* const lanes = reinterpret_cast<T*>(vectors + i);
      if constexpr (Inward) vectors[i] = Vector<T>{};
      for (int lane = 0; lane < members; ++lane) {
        if constexpr (Inward) lanes[lane] = runs[lane * size + i];
        if constexpr (!Inward) runs[lane * size + i] = lanes[lane];
      }
    }
    return;
  }
  for (int next = 0; next < size; next += L) {
    // The last square overlaps the one before it.
    const int first = std::min(next, size - L);
    Vector<T> square[L];
    BATCHLIN_UNROLL
    for (int i = 0; i < L; ++i)
      square[i] = Inward ? load(runs + i * size + first) : vectors[first + i];
    transpose(square);
    BATCHLIN_UNROLL
    for (int i = 0; i < L; ++i) {
      if constexpr (Inward) vectors[first + i] = square[i];
      if constexpr (!Inward) store(runs + i * size + first, square[i]);
    }
  }
}

// Unless `Order` is 0 the matrices are square and of that order, and the loops unroll.
template <class T, int Order>
class InterleavedQr {
  using V = Vector<T>;

 public:
  InterleavedQr(const QrJob<T>& job, T* scratch)
      : m_(job.m),
        n_(job.n),
        rows_(job.rows()),
        count_(job.reflectors()),
        a_(reinterpret_cast<V*>(scratch)),
        q_(a_ + m_ * n_),
        back_(q_ + m_ * rows_),
        tau_(back_ + n_) {}

  // `next` is what is to be fetched meanwhile.
  void run(const QrJob<T>& job, const QrJob<T>& next) {
    const int members = job.batch;
    interleave<true, T>(job.a.at, members, m() * n(), a_);
    scale();
    factor(next);
    if (job.q) {
      formQ();
      interleave<false, T>(job.q, members, m() * rows(), q_);
    }
    formR();
    interleave<false, T>(job.r, members, rows() * n(), a_);
  }

 private:
  int m() const { return Order > 0 ? Order : m_; }
  int n() const { return Order > 0 ? Order : n_; }
  int rows() const { return Order > 0 ? Order : rows_; }
  int count() const { return Order > 0 ? Order : count_; }

  // Step k's share.
  BATCHLIN_INLINE void prefetch(const T* first, int size, int k) const {
    constexpr int kLine = kCacheLine / sizeof(T);
    for (int at = k * kLine; at < size; at += count() * kLine)
      __builtin_prefetch(first + at, 0, kIntoLevel2);
  }

  void scale() {
    V spoilt{};
    for (int j = 0; j < n(); ++j) {
      ColumnScale<T> scale;
      for (int i = 0; i < m(); ++i) scale.add(a_[i * n() + j]);
      back_[j] = scale.back();
      spoilt += 0 * back_[j];
    }
    for (int j = 0; j < n(); ++j) {
      const V forward = 1 / (back_[j] += spoilt);
      for (int i = 0; i < m(); ++i) a_[i * n() + j] *= forward;
    }
  }

  void factor(const QrJob<T>& next) {
    for (int k = 0; k < count(); ++k) {
      prefetch(next.a.at, next.batch * m() * n(), k);
      prefetch(next.r, next.batch * rows() * n(), k);
      if (next.q) prefetch(next.q, next.batch * m() * rows(), k);
      V squares{};
      for (int i = k + 1; i < m(); ++i) squares += a_[i * n() + k] * a_[i * n() + k];
      const Reflection<T> reflection(a_[k * n() + k], squares);
      a_[k * n() + k] = reflection.beta, tau_[k] = reflection.tau;
      for (int i = k + 1; i < m(); ++i) a_[i * n() + k] *= reflection.toUnit;
      reflect<4>(k, a_, n(), k + 1);
    }
  }

  // Applies reflector k to the columns from j on, `AtOnce` of them together while there are as
  // many.
  template <int AtOnce>
  BATCHLIN_INLINE void reflect(int k, V* c, int columns, int j) const {
    for (; j + AtOnce <= columns; j += AtOnce) {
      V weights[AtOnce];
      BATCHLIN_UNROLL
      for (int t = 0; t < AtOnce; ++t) weights[t] = c[k * columns + j + t];
      for (int i = k + 1; i < m(); ++i) {
        BATCHLIN_UNROLL
        for (int t = 0; t < AtOnce; ++t) weights[t] += a_[i * n() + k] * c[i * columns + j + t];
      }
      BATCHLIN_UNROLL
      for (int t = 0; t < AtOnce; ++t) c[k * columns + j + t] -= weights[t] *= tau_[k];
      for (int i = k + 1; i < m(); ++i) {
        const V v = a_[i * n() + k];
        BATCHLIN_UNROLL
        for (int t = 0; t < AtOnce; ++t) c[i * columns + j + t] -= v * weights[t];
      }
    }
    if constexpr (AtOnce > 1) reflect<AtOnce / 2>(k, c, columns, j);
  }

  // Adding 0 leaves no negative zeros.
  BATCHLIN_INLINE static V withSign(V x, Bits<T> sign) { return V(Bits<T>(x) ^ sign) + 0; }

  void formQ() {
    for (int i = 0; i < m() * rows(); ++i) q_[i] = V{};
    for (int k = 0; k < rows(); ++k) {
      q_[k * rows() + k] =
          withSign(splat(T{1}), k < count() ? signOf<T>(a_[k * n() + k]) : Bits<T>{});
    }
    for (int k = count() - 1; k >= 0; --k) reflect<4>(k, q_, rows(), k);
  }

  void formR() {
    for (int i = 0; i < rows(); ++i) {
      V* const row = a_ + i * n();
      const Bits<T> sign = i < count() ? signOf<T>(row[i]) : Bits<T>{};
      for (int j = 0; j < n(); ++j) row[j] = (j < i ? V{} : withSign(row[j], sign)) * back_[j];
    }
  }

  const int m_, n_, rows_, count_;
  V *const a_, *const q_, *const back_, *const tau_;
};

constexpr int kLargestUnrolledQr = 4;

template <class T, int Order = kLargestUnrolledQr>
void factorInterleaved(const QrJob<T>& job, T* scratch) {
  if constexpr (Order > 0) {
    if (job.m != Order || job.n != Order)
      return factorInterleaved < T, Order == 2 ? 0 : Order - 1 > (job, scratch);
  }
  const auto groupAt = [&](int64_t first) {
    return job.part(std::min(first, job.batch),
                    std::clamp<int64_t>(job.batch - first, 0, kLanes<T>));
  };
  InterleavedQr<T, Order> lanes(job, scratch);
  for (int64_t first = 0; first < job.batch; first += kLanes<T>) {
    lanes.run(groupAt(first), groupAt(first + kLanes<T>));
  }
}
