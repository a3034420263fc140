// The SIMD kernels as the rest of the back end sees them: one table for each instruction set.
//
// portable.cc, avx2.cc and avx512.cc each define `Isa<T>` and then include body.h, inside an
// unnamed namespace and under a target pragma. Everything that the body needs from elsewhere is
// included here, before that pragma, so no function that the linker may share has wide
// instructions.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <span>
#include <type_traits>
#include <utility>

#include "native/core/rotation.h"
#include "native/core/strided.h"
#include "native/cpu/kernels/lookahead.h"
#include "native/cpu/matmul/product.h"
#include "native/cpu/runtime/half.h"
#include "native/cpu/solve/system.h"

namespace batchlin::cpu {

constexpr int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

constexpr int kMostLanes = 16;

// Where row i starts in a packed lower triangle.
constexpr int triangle(int i) { return i * (i + 1) / 2; }

constexpr int kLargestInterleaved = 64;

// A value that underflows is below the least normal number. Against a diagonal 2^54 times that,
// even n² of them stay under one rounding error.
template <class T>
constexpr T kLeastDiagonal = std::numeric_limits<T>::min() * T{0x1p54};

// Scales the row and the column of a smaller diagonal element. Its square brings the least
// subnormal number of either type past kLeastDiagonal.
template <class T>
constexpr T kRowScale = 0x1p54;

// Consecutive elements of a matrix, a vector of them at most.
struct Stretch {
  int at, count;
  bool used;  // Some lie in the triangle.
};

// Consecutive matrices for the interleaved kernel, which takes them in groups of `lanes`.
template <class T>
struct InterleavedRun {
  const T* a;
  T* factor;
  int32_t* info;
  int64_t count;
  int n;
  // Only the used stretches; but all for writing where there is no staging area to keep the zeros.
  std::span<const Stretch> reads, writes;
  std::span<const int> lines;  // An element of each cache line that a group reads.
  const uint16_t* slots;       // Each element's offset in the workspace; padded by `lanes`.
  // A packed triangle of vectors, each with one element of every matrix of the group, and one more
  // vector that stands for the whole other triangle.
  T* workspace;
  T* staging;  // Room for a group, through which factors are streamed past the cache; or null.
};

// One matrix for the panel kernels, cut into square blocks. Block (row, column), row <= column,
// names that block of the upper factor; with `upper` false it is stored transposed.
template <class T>
struct BlockedMatrix {
  const T* from;  // The input until the first panel has been applied, then `to`.
  T* to;
  int64_t n;
  int width;  // Of a block: a multiple of kMostLanes.
  bool upper;
  const T* next;  // Where the matrix is a single block, the input that follows it; or null.
};

// Elements in the packed copy of a block.
constexpr int64_t packedSize(int width) { return int64_t{width} * (width + 1); }

constexpr int kLargestInterleavedProduct = 16;
constexpr int kMostElements = kLargestInterleavedProduct * kLargestInterleavedProduct;
// In vectors: two strips for each of three operands, and one for the sums.
constexpr int kInterleavedScratch = 7 * kMostElements;

// The most of k in one step of a product. Each is a whole number of blocks in every format.
constexpr int kPanelDepth = 256, kDotDepth = 4096;

constexpr int kRowBand = 16;

// A whole number of register tiles at every SIMD level.
constexpr int kPatchUnit = 48;
constexpr int kMostPatchColumns = 768;

// The part of a product's output that one thread sums at a time.
struct Patch {
  int64_t top, left;
  int rows, columns;
  int pitch;  // Of its sums: a multiple of kMostLanes.
};

// The terms of a patch over `depth` of k, starting at `from`.
template <class T>
struct Step {
  int64_t from = 0;
  int depth = 0;
  T *sums = nullptr, *scratch = nullptr;

  // The rest is for the panels alone.
  int64_t spanBegin = 0;     // The step that starts there finds nothing in the sums yet.
  bool stores = false;       // The result goes to the output, and not to the sums.
  bool cached = false;       // The step before has prefetched the operands.
  bool rightPacked = false;  // The step before has left the same right factor in the scratch.
  Lookahead ahead;           // The operands of the next step, or empty.
};

// Adds the step's terms to the patch's sums.
template <class T>
using ProductStep = void (*)(const Product& p, const Patch& patch, Step<T>& step);

// At most kMostLanes rows of a lower factor, within one panel of a rank-k change.
template <class T>
struct RotatedStrip {
  const T* from;  // The first element, as is `to`. With `upper` the strip is stored transposed.
  T* to;
  int64_t n;
  int rows;
  int columns;  // Those whose rotations are known: a multiple of kMostLanes.
  bool folds;   // The strip's diagonal follows them, and its rotations are to be found.
  bool upper, downdate;
  int vectors;
  T* x;                    // [vector][kMostLanes]
  Rotation<T>* rotations;  // [vector][pitch]
  int pitch;
};

// The elements that a map or a reduction works on at a time. A few buffers of them fit the
// first-level cache.
constexpr int64_t kBatch = 512;

enum class FoldKind { Sum, CompensatedSum, Largest, Smallest, LogSumExp };

constexpr int kLongestFoldedRow = 256;

// A block of a reduction's input, of one row or more.
template <class T>
struct Terms {
  const T* data;
  int64_t pitch;
  int rows, columns;
};

// Gives the two parts of at most kBatch FoldStates, and may write on to the end of a vector.
template <class T>
using FoldKernel = void (*)(FoldKind kind, const Terms<T>& terms, double* values, double* extras);

template <class T>
struct Kernels {
  int lanes;
  void (*factorInterleaved)(const InterleavedRun<T>& run);
  // Finishes block (k, k), and leaves it in `packed`. Returns the matrix's info if a pivot fails.
  int32_t (*factorDiagonal)(const BlockedMatrix<T>& m, int k, T* packed);
  // Finishes block (k, column), and leaves it in `packed`.
  void (*solveBlock)(const BlockedMatrix<T>& m, int k, int column, const T* diagonal, T* packed);
  // Block (row, column) -= leftᵀ right: the packed blocks (k, row) and (k, column) of one panel.
  void (*updateBlock)(const BlockedMatrix<T>& m, int row, int column, const T* left,
                      const T* right);

  // Scratch: depth + 1 for each of the patch's columns and rows, both rounded up to whole vectors.
  // Of a plain left factor, at most kPatchUnit rows count.
  ProductStep<T> addPanels;
  // For at most kFewRows rows. Scratch: depth for each.
  ProductStep<T> addDots;
  // Scratch: the pitch for each of the patch's rows, and for kRowBand more.
  ProductStep<T> addRows;
  // Writes the patch's output, and may spoil the sums.
  void (*storePatch)(const Product& p, const Patch& patch, T* sums);
  // Computes `count` members of the batch, starting at `first`.
  void (*multiplyInterleaved)(const MatmulParams& params, int64_t first, int64_t count, T* scratch);

  int stripColumns;
  // Scratch: stripColumns for each row.
  void (*solveStrip)(const Strip<T>& strip, T* scratch, Lookahead& ahead);
  // Solves `count` members, starting at `first`. Scratch: n² + n k + kMostLanes vectors.
  void (*solveInterleaved)(const SolveParams& params, int64_t first, int64_t count, T* scratch);

  void (*rotateStrip)(const RotatedStrip<T>& strip);

  // Returns false, and does nothing, for an operation that it has no vector form of.
  bool (*mapDense)(MapOp op, const T* a, const T* b, const T* c, T* out, int count);
  void (*transposeBlock)(const T* from, int64_t fromPitch, int rows, int columns, T* to,
                         int64_t toPitch);
  FoldKernel<T> foldColumns;
  FoldKernel<T> foldRows;  // Of at most kLongestFoldedRow terms.
};

struct KernelSet {
  Kernels<float> float32;
  Kernels<double> float64;
  // At most kBatch numbers of the standard normal stream.
  void (*drawNormals)(uint64_t first, uint64_t seed, int count, double* out);

  template <class T>
  const Kernels<T>& of() const {
    if constexpr (std::is_same_v<T, float>) {
      return float32;
    } else {
      return float64;
    }
  }
};

extern const KernelSet kPortableKernels;
#ifdef __x86_64__
extern const KernelSet kAvx2Kernels;
extern const KernelSet kAvx512Kernels;
#endif

}  // namespace batchlin::cpu
