// Fills, hashes and times device memory.
#include "bench/native/memory.h"

#include <limits>

#include "bench/native/device.cuh"

namespace testkit {
namespace {

template <typename T>
__global__ void fillAll(T* data, int64_t count, T value) {
  for (int64_t at = firstItem(); at < count; at += itemStep()) data[at] = value;
}

template <typename T>
__global__ void fillUnread(T* a, int64_t count, int n, bool upper, T value) {
  for (int64_t at = firstItem(); at < count; at += itemStep()) {
    const Position position = positionOf(at, n, n);
    if (upper ? position.column < position.row : position.column > position.row) a[at] = value;
  }
}

// A sum of integers is the same in any order.
__global__ void sumHashes(const uint32_t* words, int64_t count, unsigned long long* total) {
  unsigned long long sum = 0;
  for (int64_t at = firstItem(); at < count; at += itemStep()) {
    sum += scramble(scramble(at + 1) + words[at]);
  }
  if (sum != 0) atomicAdd(total, sum);
}

class Event {
 public:
  Event() { require(cudaEventCreate(&event_), "creating an event"); }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { cudaEventDestroy(event_); }

  void record() { require(cudaEventRecord(event_), "recording an event"); }
  double millisecondsSince(const Event& start) const {
    float elapsed = 0;
    require(cudaEventSynchronize(event_), "waiting for timed work");
    require(cudaEventElapsedTime(&elapsed, start.event_, event_), "reading a timer");
    return elapsed;
  }

 private:
  cudaEvent_t event_ = nullptr;
};

int64_t cacheBytes() {
  int bytes = 0;
  require(cudaDeviceGetAttribute(&bytes, cudaDevAttrL2CacheSize, 0), "asking for the L2 size");
  return bytes;
}

}  // namespace

template <typename T>
void fill(T* data, int64_t count, T value) {
  launchItems(fillAll<T>, count, data, count, value);
  finish("filling memory");
}

template <typename T>
void poisonUnread(T* a, int64_t batch, int n, bool upper) {
  const int64_t count = batch * n * n;
  launchItems(fillUnread<T>, count, a, count, n, upper, std::numeric_limits<T>::quiet_NaN());
  finish("poisoning a triangle");
}

template void fill(float*, int64_t, float);
template void fill(double*, int64_t, double);
template void poisonUnread(float*, int64_t, int, bool);
template void poisonUnread(double*, int64_t, int, bool);

uint64_t fingerprint(const uint32_t* words, int64_t count) {
  Scratch<unsigned long long> total(1);
  total.setBytes(0);
  launchItems(sumHashes, count / 16, words, count, total.get());
  unsigned long long result = 0;
  total.download(&result, 1);
  return result;
}

void flushCache() {
  // Never freed: the CUDA runtime may be gone before static destructors run.
  static auto* const ballast = new Scratch<char>(4 * cacheBytes());
  ballast->setBytes(1);
  finish("flushing the L2 cache");
}

double timeCold(const std::function<void()>& work) {
  Event start;
  Event end;
  flushCache();
  start.record();
  work();
  end.record();
  return end.millisecondsSince(start);
}

double timeCopy(void* to, const void* from, int64_t bytes) {
  return timeCold(
      [&] { require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice), "copying"); });
}

}  // namespace testkit
