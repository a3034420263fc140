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

template <class T>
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

  void run(const T* a, T* q, T* r, int members) {
    interleave<true, T>(a, members, m_ * n_, a_);
    scale();
    factor();
    if (q) {
      formQ();
      interleave<false, T>(q, members, m_ * rows_, q_);
    }
    formR();
    interleave<false, T>(r, members, rows_ * n_, a_);
  }

 private:
  void scale() {
    V spoilt{};
    for (int j = 0; j < n_; ++j) {
      ColumnScale<T> scale;
      for (int i = 0; i < m_; ++i) scale.add(a_[i * n_ + j]);
      back_[j] = scale.back();
      spoilt += 0 * back_[j];
    }
    for (int j = 0; j < n_; ++j) {
      const V forward = 1 / (back_[j] += spoilt);
      for (int i = 0; i < m_; ++i) a_[i * n_ + j] *= forward;
    }
  }

  void factor() {
    for (int k = 0; k < count_; ++k) {
      V squares{};
      for (int i = k + 1; i < m_; ++i) squares += a_[i * n_ + k] * a_[i * n_ + k];
      const Reflection<T> reflection(a_[k * n_ + k], squares);
      a_[k * n_ + k] = reflection.beta, tau_[k] = reflection.tau;
      for (int i = k + 1; i < m_; ++i) a_[i * n_ + k] *= reflection.toUnit;
      reflect<4>(k, a_, n_, k + 1);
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
      for (int i = k + 1; i < m_; ++i) {
        BATCHLIN_UNROLL
        for (int t = 0; t < AtOnce; ++t) weights[t] += a_[i * n_ + k] * c[i * columns + j + t];
      }
      BATCHLIN_UNROLL
      for (int t = 0; t < AtOnce; ++t) c[k * columns + j + t] -= weights[t] *= tau_[k];
      for (int i = k + 1; i < m_; ++i) {
        const V v = a_[i * n_ + k];
        BATCHLIN_UNROLL
        for (int t = 0; t < AtOnce; ++t) c[i * columns + j + t] -= v * weights[t];
      }
    }
    if constexpr (AtOnce > 1) reflect<AtOnce / 2>(k, c, columns, j);
  }

  // Adding 0 leaves no negative zeros.
  BATCHLIN_INLINE static V withSign(V x, Bits<T> sign) { return V(Bits<T>(x) ^ sign) + 0; }

  void formQ() {
    for (int i = 0; i < m_ * rows_; ++i) q_[i] = V{};
    for (int k = 0; k < rows_; ++k) {
      q_[k * rows_ + k] = withSign(splat(T{1}), k < count_ ? signOf<T>(a_[k * n_ + k]) : Bits<T>{});
    }
    for (int k = count_ - 1; k >= 0; --k) reflect<4>(k, q_, rows_, k);
  }

  void formR() {
    for (int i = 0; i < rows_; ++i) {
      V* const row = a_ + i * n_;
      const Bits<T> sign = i < count_ ? signOf<T>(row[i]) : Bits<T>{};
      for (int j = 0; j < n_; ++j) row[j] = (j < i ? V{} : withSign(row[j], sign)) * back_[j];
    }
  }

  const int m_, n_, rows_, count_;
  V *const a_, *const q_, *const back_, *const tau_;
};

template <class T>
void factorInterleaved(const QrJob<T>& job, T* scratch) {
  InterleavedQr<T> lanes(job, scratch);
  for (int64_t first = 0; first < job.batch; first += kLanes<T>) {
    const QrJob<T> part = job.part(first, std::min<int64_t>(kLanes<T>, job.batch - first));
    lanes.run(part.a.at, part.q, part.r, part.batch);
  }
}
