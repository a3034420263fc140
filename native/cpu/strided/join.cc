// concat and stack, as JoinParams defines them. A thread fills a patch of the result that stays in
// its cache, one piece after another.
#include <cstring>

#include "native/cpu/strided/methods.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kPatchBytes = 1 << 16;
constexpr double kCyclesPerByte = 0.5;

void copyRows(std::byte* to, int64_t toPitch, const std::byte* from, int64_t fromPitch,
              int64_t rows, int64_t bytes) {
  const auto copy = [&](auto size) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to + row * toPitch, from + row * fromPitch, size);
    }
  };
  // A single element is not worth a call.
  if (bytes == 4) return copy(std::integral_constant<size_t, 4>());
  if (bytes == 8) return copy(std::integral_constant<size_t, 8>());
  copy(bytes);
}

// Bytes [left, right) of the joined rows from `top` on.
void fillPatch(const JoinParams& p, int64_t top, int64_t rows, int64_t left, int64_t right) {
  std::byte* const out = static_cast<std::byte*>(p.out) + top * p.pitch + p.left;
  int64_t start = 0;
  for (int at = 0; at < p.count; start += p.widths[at++]) {
    const int64_t begin = std::max(left, start), end = std::min(right, start + p.widths[at]);
    if (begin >= end) continue;
    const auto* const piece = static_cast<const std::byte*>(p.pieces[at]) + top * p.widths[at];
    copyRows(out + begin, p.pitch, piece + (begin - start), p.widths[at], rows, end - begin);
  }
}

}  // namespace

void join(Context& context, const JoinParams& params) {
  const int64_t width = params.width(), across = ceilDiv(width, kPatchBytes);
  const int64_t height = std::max<int64_t>(kPatchBytes / width, 1);
  const int64_t patches = ceilDiv(params.rows, height) * across;
  forStretches(context, params.watch, patches, 1, kCyclesPerByte * params.rows * width / patches,
               [&](int64_t patch, int64_t) {
                 const int64_t top = patch / across * height, left = patch % across * kPatchBytes;
                 fillPatch(params, top, std::min(height, params.rows - top), left,
                           left + kPatchBytes);
               });
}

}  // namespace batchlin::cpu
