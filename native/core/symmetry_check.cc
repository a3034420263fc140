// Runs a back end's search for asymmetry and words what it finds.
#include "native/core/symmetry_check.h"

#include <cstdio>
#include <string>

#include "native/core/buffer.h"
#include "native/core/error.h"

namespace batchlin {
namespace {

template <class T>
T fetch(Backend& backend, const void* array, int64_t index) {
  T value;
  backend.download(&value, static_cast<const T*>(array) + index, sizeof(T));
  return value;
}

std::string describeElement(Backend& backend, const SymmetryParams& params, int64_t matrix,
                            int64_t row, int64_t column) {
  const int64_t index = (matrix * params.n + row) * params.n + column;
  char value[32];
  if (params.dtype == Dtype::Float32) {
    std::snprintf(value, sizeof value, "%.9g", fetch<float>(backend, params.a, index));
  } else {
    std::snprintf(value, sizeof value, "%.17g", fetch<double>(backend, params.a, index));
  }
  return value + (" at (" + std::to_string(row) + ", " + std::to_string(column) + ")");
}

}  // namespace

void requireSymmetric(Backend& backend, SymmetryParams params) {
  Buffer found(backend, sizeof(int64_t));
  params.first = reinterpret_cast<int64_t*>(found.memory());
  backend.findAsymmetry(params);
  const int64_t first = fetch<int64_t>(backend, params.first, 0);
  if (first < 0) return;

  const int64_t column = first % params.n;
  const int64_t row = first / params.n % params.n;
  const int64_t matrix = first / params.n / params.n;
  throw Error(ErrorCode::NotSymmetric,
              "Expected a to be symmetric, but matrix " + std::to_string(matrix) + " has " +
                  describeElement(backend, params, matrix, row, column) + " and " +
                  describeElement(backend, params, matrix, column, row) + ".");
}

}  // namespace batchlin
