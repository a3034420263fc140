// concat and stack: a few of the pieces at a time.
#pragma once

#include "native/core/join.h"
#include "native/ops/operation.h"

namespace batchlin::ops {

struct Join final : OneCall<JoinParams, &Backend::join> {
  int64_t element;
  // Past the first pieces `out` is an input too, so that their failure is not cleared.
  const void* earlier = nullptr;

  explicit Join(Arguments& arguments) {
    element = sizeOf(arguments.choice("dtype", Element::Int32));
    p.rows = arguments.integer("rows", 1);
    const int64_t pitch = arguments.integer("the pitch", 1);
    int64_t end = arguments.integer("the first column", 0, pitch - 1);
    p.pitch = extent(pitch, element);
    p.left = end * element;
    p.count = static_cast<int>(arguments.integer("the count of pieces", 1, kMostPieces));
    for (int at = 0; at < p.count; ++at) {
      const int64_t width = arguments.integer("a width", 1, pitch - end);
      p.widths[at] = width * element;
      end += width;
    }
  }

  template <class T>
  Port rowsOf(const char* name, T*& pointer, int64_t rowBytes) const {
    return Port(name, pointer, extent(p.rows, rowBytes / element), element);
  }

  auto inputs() {
    const auto piece = [&](int at) { return rowsOf("a piece", p.pieces[at], p.widths[at]); };
    static_assert(kMostPieces == 7);
    return std::array{rowsOf("out", earlier, p.left > 0 ? p.pitch : 0).mayBe(0),
                      piece(0),
                      piece(1),
                      piece(2),
                      piece(3),
                      piece(4),
                      piece(5),
                      piece(6)};
  }
  auto outputs() { return std::array{rowsOf("out", p.out, p.pitch)}; }
};

}  // namespace batchlin::ops
