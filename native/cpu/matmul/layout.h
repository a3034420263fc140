// How a product is cut: into patches of its output, spans of k, and steps within a span.
#pragma once

#include "native/cpu/kernels/kernels.h"

namespace batchlin::cpu {

enum class Method { Panels, Dots, Rows };

// One side of the output, in parts of like size.
struct Cut {
  Cut(int64_t length, int64_t most);

  int64_t size, count;
};

// Only the patches follow the threads and the batch. Whatever decides the order of an element's sum
// follows the shape alone.
struct Layout {
  Layout(const Product& p, int64_t batch, int threads);

  int64_t patches() const {
    return mirrors ? rows.count * (rows.count + 1) / 2 : rows.count * columns.count;
  }
  Patch patch(const Product& p, int64_t index) const;

  Method method;
  bool mirrors;  // Only patches on and below the diagonal are summed.
  int64_t step, span, spans;
  Cut rows, columns;
  int64_t area, scratch;  // Elements in a patch's sums, and in a thread's scratch.
};

// Roughly, for one member.
double cyclesOf(const Product& p);

}  // namespace batchlin::cpu
