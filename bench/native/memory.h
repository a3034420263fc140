// Fills, hashes and times device memory. Every function waits for its own work. T is float or
// double.
#pragma once

#include <cstdint>
#include <functional>

namespace testkit {

template <typename T>
void fill(T* data, int64_t count, T value);

// Writes NaN over the triangle of a[batch][n][n] that a factorisation must not read.
template <typename T>
void poisonUnread(T* a, int64_t batch, int n, bool upper);

// Changes if any one word changes by a bit, and almost surely if several do.
uint64_t fingerprint(const uint32_t* words, int64_t count);

// Evicts everything from the L2 cache.
void flushCache();

// Device milliseconds of what `work` puts on the default stream, starting with a cold L2 cache.
double timeCold(const std::function<void()>& work);

// The same for one device-to-device copy.
double timeCopy(void* to, const void* from, int64_t bytes);

}  // namespace testkit
