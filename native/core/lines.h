// The parameters of softmax and cumsum, which turn each line along an axis into another. As in
// params.h, extents have been checked by the binding.
#pragma once

#include "native/core/strided.h"

namespace batchlin {

// The lines are along the middle axis of [slabs][length][width]. No size is 0.
struct LineParams {
  int64_t slabs = 1, length = 1, width = 1;
  Element type = Element::Float32;
  void* x = nullptr;
  void* out = nullptr;  // Either x itself or disjoint from it.
  Watch watch;
};

// A softmax of any shape, as a reduction and then a map.
struct SoftmaxSteps {
  ReduceParams measure;
  MapParams weigh;

  static Element scratchType(const LineParams& p) {
    return p.type == Element::Float64 ? p.type : Element::Float32;
  }
  static size_t scratchBytes(const LineParams& p) {
    return 2 * p.slabs * p.width * sizeOf(scratchType(p));
  }

  SoftmaxSteps(const LineParams& p, std::byte* scratch) {
    measure.op = ReduceOp::LogSumExp;
    measure.length = p.length;
    measure.steps[0] = p.width;
    measure.inputs[0] = {p.x, p.type};
    measure.out = {scratch, scratchType(p)};
    measure.sums = scratch + scratchBytes(p) / 2;
    weigh.op = MapOp::Weigh;
    weigh.inputs[0] = measure.inputs[0];
    weigh.inputs[1] = measure.out;
    weigh.inputs[2] = {measure.sums, scratchType(p)};
    weigh.out = {p.out, p.type};
    measure.watch = weigh.watch = p.watch;

    const auto keep = [&](int64_t size, int64_t ofTerms, int64_t ofLines) {
      const int axis = append(measure.axes, size);
      measure.inputs[0].strides[axis] = ofTerms;
      measure.out.strides[axis] = ofLines;
    };
    const auto span = [&](int64_t size, int64_t ofTerms, int64_t ofLines) {
      const int axis = append(weigh.axes, size);
      weigh.inputs[0].strides[axis] = weigh.out.strides[axis] = ofTerms;
      weigh.inputs[1].strides[axis] = weigh.inputs[2].strides[axis] = ofLines;
    };
    if (p.slabs > 1) keep(p.slabs, p.length * p.width, p.width);
    if (p.width > 1) keep(p.width, 1, 1);
    if (p.slabs > 1) span(p.slabs, p.length * p.width, p.width);
    if (p.length > 1) span(p.length, p.width, 0);
    if (p.width > 1) span(p.width, 1, 1);
  }

 private:
  // Gives the new axis, whose size is above 1. The first takes the place of the default one.
  static int append(Axes& axes, int64_t size) {
    if (axes.count > 1) ++axes.rank;
    axes.sizes[axes.rank - 1] = size;
    axes.count *= size;
    return axes.rank - 1;
  }
};

}  // namespace batchlin
