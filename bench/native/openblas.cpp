// Calls OpenBLAS through dlopen.
#include "bench/native/openblas.h"

#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <vector>

#include "bench/native/library.h"

namespace testkit {
namespace {

// Fortran passes the length of a string as a last, hidden argument.
template <typename T>
using Potrf = void(const char* uplo, const int* n, T* a, const int* lda, int* info, size_t);

const Library& openblas() {
  const char* path = std::getenv("BATCHLIN_OPENBLAS");
  static const Library library({path ? path : "libopenblas.so.0"});
  return library;
}

}  // namespace

std::string openblasVersion() { return openblas().function<char*()>("openblas_get_config")(); }

template <typename T>
double runOpenblas(const OpenblasCall& call, const T* input, T* work) {
  const auto potrf = openblas().function<Potrf<T>>(sizeof(T) == 4 ? "spotrf_" : "dpotrf_");
  openblas().function<void(int)>("openblas_set_num_threads")(call.spread ? 1 : call.threads);
  const int64_t size = int64_t{call.n} * call.n;
  std::copy_n(input, call.batch * size, work);

  const int loops = call.spread ? call.threads : 1;
  std::atomic<bool> failed = false;
  std::barrier together(loops);
  const auto loop = [&](int index) {
    // OpenBLAS is column-major, so its lower triangle is our upper.
    const char* triangle = call.upper ? "L" : "U";
    for (int64_t b = call.batch * index / loops; b < call.batch * (index + 1) / loops; ++b) {
      int info = 0;
      potrf(triangle, &call.n, work + b * size, &call.n, &info, 1);
      if (info != 0) failed = true;
    }
  };

  // The barriers keep the cost of making and joining threads out of the time.
  std::vector<std::jthread> helpers;
  for (int index = 1; index < loops; ++index) {
    helpers.emplace_back([&, index] {
      together.arrive_and_wait();
      loop(index);
      together.arrive_and_wait();
    });
  }
  together.arrive_and_wait();
  const auto start = std::chrono::steady_clock::now();
  loop(0);
  together.arrive_and_wait();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  if (failed) throw std::runtime_error("OpenBLAS found a matrix not positive definite");
  return time.count();
}

template double runOpenblas(const OpenblasCall&, const float*, float*);
template double runOpenblas(const OpenblasCall&, const double*, double*);

}  // namespace testkit
