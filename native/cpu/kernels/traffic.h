// Spreads the interleaved kernel's memory traffic over its arithmetic, so that the two overlap:
// each step fetches a little of the next group and writes a little of the last. Part of body.h.
#pragma once

#include "native/cpu/kernels/vector.h"

template <class T>
class Traffic {
 public:
  // A group is to be fetched in `fetchSteps`, and sent in `sendSteps`.
  Traffic(const InterleavedRun<T>& run, int fetchSteps, int sendSteps)
      : run_(run),
        elements_(kLanes<T> * run.n * run.n),
        linesPerStep_(ceilDiv(run.lines.size(), fetchSteps)),
        elementsPerStep_(ceilDiv(elements_, fetchSteps * kLine) * kLine),
        sentPerStep_(ceilDiv(elements_, sendSteps * kLine) * kLine) {}

  // Starts on the whole group that begins at this element of the run.
  BATCHLIN_INLINE void fetch(int64_t group) {
    input_ = run_.a + group;
    line_ = run_.lines.data();
    linesLeft_ = run_.lines.size();
    output_ = run_.factor + group;
    outputLeft_ = run_.staging ? 0 : elements_;
  }

  // Starts to copy out of the staging area, which must stay as it is until finishSending.
  BATCHLIN_INLINE void send(T* to, int elements) {
    from_ = run_.staging;
    to_ = to;
    unsent_ = elements;
    const int pastLine = reinterpret_cast<uintptr_t>(to) % kCacheLine / sizeof(T);
    if (pastLine > 0) copy(std::min(kLine - pastLine, elements));
  }

  BATCHLIN_INLINE void step() {
    const int lines = std::min(linesPerStep_, linesLeft_);
    for (int i = 0; i < lines; ++i) __builtin_prefetch(input_ + line_[i], 0, kIntoLevel2);
    line_ += lines;
    linesLeft_ -= lines;

    if (unsent_ > 0) return streamLines(std::min(sentPerStep_, unsent_));
    const int elements = std::min(elementsPerStep_, outputLeft_);
    for (int i = 0; i < elements; i += kLine) __builtin_prefetch(output_ + i, 0, kIntoLevel2);
    output_ += elements;
    outputLeft_ -= elements;
  }

  BATCHLIN_INLINE void finishSending() {
    streamLines(unsent_);
    copy(unsent_);
  }

 private:
  static constexpr int kLine = kCacheLine / sizeof(T);

  BATCHLIN_INLINE void streamLines(int most) {
    const int count = most & -kLine;
    const T* const from = from_;
    T* const to = to_;
    for (int i = 0; i < count; i += kLanes<T>) Isa<T>::stream(to + i, load(from + i));
    advance(count);
  }

  BATCHLIN_INLINE void copy(int count) {
    for (int i = 0; i < count; i += kLanes<T>)
      store(to_ + i, load(from_ + i, count - i), count - i);
    advance(count);
  }

  BATCHLIN_INLINE void advance(int count) {
    from_ += count;
    to_ += count;
    unsent_ -= count;
  }

  const InterleavedRun<T>& run_;
  const int elements_, linesPerStep_, elementsPerStep_, sentPerStep_;
  const T *input_ = nullptr, *output_ = nullptr, *from_ = nullptr;
  T* to_ = nullptr;
  const int* line_ = nullptr;
  int linesLeft_ = 0, outputLeft_ = 0, unsent_ = 0;
};
