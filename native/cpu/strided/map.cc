// The generic map: one operation on each element of strided operands, as MapParams defines it.
//
// Works a batch at a time, so that types, strides and the operation are each chosen outside the
// loops. An element is read before it is written.
#include "native/cpu/runtime/float_mode.h"
#include "native/cpu/strided/spans.h"
#include "native/cpu/strided/special.h"

namespace batchlin::cpu {
namespace {

constexpr int64_t kElementsPerItem = 64 * kBatch;
constexpr double kCyclesPerElement = 4;

// An operand with the fewest axes that describe it alone. A dense one has a single axis, whatever
// the others broadcast over.
struct Operand {
  Operand(const Axes& all, const Strided& given) : strided(given) {
    axes.rank = 0;
    axes.count = all.count;
    for (int axis = 0; axis < all.rank; ++axis) {
      const int64_t size = all.sizes[axis], stride = given.strides[axis];
      if (axis == 0 || strided.strides[axes.rank - 1] != size * stride) axes.sizes[axes.rank++] = 1;
      axes.sizes[axes.rank - 1] *= size;
      strided.strides[axes.rank - 1] = stride;
    }
  }

  Span span(int64_t first, int64_t count) const { return {axes, first, count}; }
  // After this many elements its values repeat.
  int64_t period() const {
    return strided.strides[0] == 0 ? axes.count / axes.sizes[0] : axes.count;
  }

  Axes axes;
  Strided strided;
};

// Reads the batches of an input. A number or a short row is written out once, and then used in
// place.
template <class T>
class Reader {
 public:
  void open(const Operand& input) {
    input_ = &input;
    period_ = input.period();
    if (period_ > kBatch) return;
    const Span span = input.span(0, std::min(period_ + kBatch - 1, input.axes.count));
    repeated_ = readSpan(span, input.strided, 0, buffer_);
  }

  const T* read(int64_t first, int64_t count) {
    if (repeated_) return period_ == 1 ? repeated_ : repeated_ + first % period_;
    return readSpan(input_->span(first, count), input_->strided, 0, buffer_);
  }

 private:
  const Operand* input_;
  int64_t period_;
  const T* repeated_ = nullptr;
  alignas(kCacheLine) T buffer_[2 * kBatch];
};

class Map {
 public:
  Map(const KernelSet& kernels, const MapParams& params)
      : kernels_(kernels),
        op_(params.op),
        inputs_{{params.axes, params.inputs[0]},
                {params.axes, params.inputs[1]},
                {params.axes, params.inputs[2]}},
        out_(params.axes, params.out) {}

  template <class T>
  void run(int64_t begin, int64_t end) const {
    Reader<T> readers[kMostMapInputs];
    for (int at = 0; at < inputsOf(op_); ++at) readers[at].open(inputs_[at]);
    alignas(kCacheLine) T buffer[kBatch];
    for (int64_t first = begin; first < end; first += kBatch) {
      const Span span = out_.span(first, std::min(kBatch, end - first));
      T* const dense = denseAddress<T>(span, out_.strided);
      T* const out = dense ? dense : buffer;
      if (!draw(span, out)) compute(readers, span, out);
      if (!dense) writeSpan(span, out, out_.strided);
    }
  }

 private:
  // Whether the span is a stretch of one normal stream, which is then in `out`.
  bool draw(const Span&, float*) const { return false; }
  bool draw(const Span& span, double* out) const {
    const Operand &counter = inputs_[0], &seed = inputs_[1];
    if (op_ != MapOp::Normal || counter.axes.rank > 1 || seed.period() > 1) return false;
    if (counter.strided.strides[0] != 1) return false;
    kernels_.drawNormals(generated(counter.strided, span.first), seed.strided.constant, span.count,
                         out);
    return true;
  }

  template <class T>
  void compute(Reader<T>* readers, const Span& span, T* out) const {
    const T* in[kMostMapInputs];
    for (int at = 0; at < kMostMapInputs; ++at) {
      in[at] = at < inputsOf(op_) ? readers[at].read(span.first, span.count) : in[0];
    }
    if (kernels_.of<T>().mapDense(op_, in[0], in[1], in[2], out, span.count)) return;
    withMapOp(op_, [&, count = span.count]<class Tag>(Tag) {
      for (int64_t i = 0; i < count; ++i) out[i] = mapped<Tag::kOp>(in[0][i], in[1][i], in[2][i]);
    });
  }

  const KernelSet& kernels_;
  const MapOp op_;
  const Operand inputs_[kMostMapInputs], out_;
};

}  // namespace

void map(Context& context, const MapParams& params) {
  if (mapAsTranspose(context, params)) return;
  const int64_t count = params.axes.count, items = ceilDiv(count, kElementsPerItem);
  const Map work(context.kernels, params);
  const auto run = params.computesInFloat64() ? &Map::run<double> : &Map::run<float>;
  const int width = context.pool.widthFor(items, kCyclesPerElement * count);
  context.pool.forEach(items, width, [&](int64_t item, int) {
    const FloatMode mode(Subnormals::Keep);
    params.watch.reach(1.0 * item / items);
    (work.*run)(item * kElementsPerItem, std::min((item + 1) * kElementsPerItem, count));
  });
}

}  // namespace batchlin::cpu
