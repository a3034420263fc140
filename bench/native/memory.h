// Fills, hashes and times device memory. Every function waits for its own work.
#pragma once

#include <cstdint>
#include <functional>

namespace testkit {

void fill(float* data, int64_t count, float value);

// Writes NaN over the triangle of a[batch][n][n] that a factorisation must not read.
void poisonUnread(float* a, int64_t batch, int n, bool upper);

// Changes if any one element changes by a bit, and almost surely if several do.
uint64_t fingerprint(const float* data, int64_t count);

// Evicts everything from the L2 cache.
void flushCache();

// Device milliseconds of what `work` puts on the default stream, starting with a cold L2 cache.
double timeCold(const std::function<void()>& work);

// The same for one device-to-device copy.
double timeCopy(float* to, const float* from, int64_t count);

}  // namespace testkit
