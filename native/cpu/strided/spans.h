// Moves consecutive elements between a strided operand of any type and a dense float buffer.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <type_traits>

#include "native/core/map_functions.h"
#include "native/cpu/kernels/kernels.h"
#include "native/cpu/runtime/half.h"

namespace batchlin::cpu {

// Elements [first, first + count) in the row-major order of `axes`.
struct Span {
  const Axes& axes;
  int64_t first, count;
};

// Calls visit(at, offsets, length) for each part of the span that lies along the last axis.
template <size_t Count, class Visit>
void forEachRun(const Span& span, const std::array<const Strided*, Count>& operands, Visit visit) {
  const Axes& axes = span.axes;
  const int last = axes.rank - 1;
  int64_t positions[kMostAxes] = {};
  std::array<int64_t, Count> offsets{};
  const auto move = [&](int axis, int64_t steps) {
    for (size_t i = 0; i < Count; ++i) offsets[i] += steps * operands[i]->strides[axis];
  };
  unravel(axes, span.first, [&](int axis, int64_t position) {
    positions[axis] = position;
    move(axis, position);
  });
  for (int64_t at = 0, from = positions[last]; at < span.count; from = 0) {
    const int64_t length = std::min(axes.sizes[last] - from, span.count - at);
    visit(at, offsets, length);
    at += length;
    if (from > 0) move(last, -from);
    for (int axis = last - 1; axis >= 0; --axis) {
      move(axis, 1);
      if (++positions[axis] < axes.sizes[axis]) break;
      move(axis, -axes.sizes[axis]);
      positions[axis] = 0;
    }
  }
}

// The same for one operand, and so with one offset.
template <class Visit>
void forEachRun(const Span& span, const Strided& operand, Visit visit) {
  forEachRun<1>(span, {&operand},
                [&](int64_t at, auto offsets, int64_t length) { visit(at, offsets[0], length); });
}

// Calls use(data) with the operand's own type. uint16_t stands for float16.
template <class Use>
void withData(const Strided& operand, Use use) {
  if (operand.type == Element::Float32) use(static_cast<float*>(operand.data));
  if (operand.type == Element::Float64) use(static_cast<double*>(operand.data));
  if (operand.type == Element::Float16) use(static_cast<uint16_t*>(operand.data));
  if (operand.type == Element::Int32) use(static_cast<int32_t*>(operand.data));
}

// Rounds to the float32 with an odd last bit unless exact, so that a second rounding is correct.
inline float roundToOdd(double value) {
  const float near = static_cast<float>(value);
  if (near == value || !std::isfinite(near)) return near;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(near) - (std::abs(near) > std::abs(value))) |
                              1);
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, uint16_t>)
    return fromHalf(value);
  else if constexpr (std::is_same_v<To, uint16_t>)
    return toHalf(roundToOdd(value));
  else if constexpr (std::is_same_v<To, int32_t>)
    return toInt32(value);
  else
    return static_cast<To>(value);
}

// Where the span lies, if it is dense and of type T; otherwise null.
template <class T>
T* denseAddress(const Span& span, const Strided& operand) {
  const Axes& axes = span.axes;
  const int64_t row = axes.sizes[axes.rank - 1];
  const bool dense = operand.data && operand.strides[axes.rank - 1] == 1 &&
                     operand.type == (sizeof(T) == 8 ? Element::Float64 : Element::Float32) &&
                     (axes.rank == 1 || span.first % row + span.count <= row);
  return dense ? static_cast<T*>(operand.data) + offsetOf(axes, operand, span.first) : nullptr;
}

// The span's values, with `shift` added to each offset: in place if they are dense, and
// otherwise in `buffer`.
template <class T>
const T* readSpan(const Span& span, const Strided& from, int64_t shift, T* buffer) {
  if (const T* dense = denseAddress<T>(span, from)) return dense + shift;
  const int64_t stride = from.strides[span.axes.rank - 1];
  const auto fill = [&](auto valueAt) {
    forEachRun(span, from, [&](int64_t at, int64_t offset, int64_t length) {
      if (stride == 0) {
        std::fill_n(buffer + at, length, valueAt(shift + offset));
      } else if (stride == 1) {
        for (int64_t i = 0; i < length; ++i) buffer[at + i] = valueAt(shift + offset + i);
      } else {
        for (int64_t i = 0; i < length; ++i) buffer[at + i] = valueAt(shift + offset + i * stride);
      }
    });
  };
  if (from.data) {
    withData(from, [&](auto* data) { fill([=](int64_t at) { return convert<T>(data[at]); }); });
  } else {
    fill([&](int64_t at) { return static_cast<T>(generated(from, at)); });
  }
  return buffer;
}

template <class T>
void writeSpan(const Span& span, const T* values, const Strided& to) {
  const int64_t stride = to.strides[span.axes.rank - 1];
  withData(to, [&]<class Stored>(Stored* data) {
    forEachRun(span, to, [&](int64_t at, int64_t offset, int64_t length) {
      if (stride == 1) {
        for (int64_t i = 0; i < length; ++i) data[offset + i] = convert<Stored>(values[at + i]);
        return;
      }
      for (int64_t i = 0; i < length; ++i) {
        data[offset + i * stride] = convert<Stored>(values[at + i]);
      }
    });
  });
}

}  // namespace batchlin::cpu
