// Calls OpenBLAS through dlopen.
#include "bench/native/openblas.h"

#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

#include "bench/native/library.h"

namespace testkit {
namespace {

const Library& openblas() {
  const char* path = std::getenv("BATCHLIN_OPENBLAS");
  static const Library library({path ? path : "libopenblas.so.0"});
  return library;
}

// The copy in SciPy's wheels has a prefix on its names.
template <typename Signature>
Signature* entry(const std::string& name) {
  try {
    return openblas().function<Signature>(name.c_str());
  } catch (const std::runtime_error&) {
    return openblas().function<Signature>(("scipy_" + name).c_str());
  }
}

// Gives the call on one matrix, which has workspace of its own and says whether it succeeded.
template <typename T>
std::function<bool(T*)> routineOf(const OpenblasCall& call) {
  constexpr int kWorkPerColumn = 128;  // More than LAPACK's blocks take.
  const std::string type = sizeof(T) == 4 ? "s" : "d";
  using Size = const int*;
  // Fortran passes the length of a string as a last, hidden argument.
  const auto potrf = entry<void(const char*, Size, T*, Size, int*, size_t)>(type + "potrf_");
  const auto getrf = entry<void(Size, Size, T*, Size, int*, int*)>(type + "getrf_");
  const auto geqrf = entry<void(Size, Size, T*, Size, T*, T*, Size, int*)>(type + "geqrf_");
  const auto gesv = entry<void(Size, Size, T*, Size, int*, T*, Size, int*)>(type + "gesv_");
  const auto getri = entry<void(Size, T*, Size, int*, T*, Size, int*)>(type + "getri_");
  const std::vector<std::string> names = {"potrf", "getrf", "geqrf", "gesv", "getri"};
  enum { kPotrf, kGetrf, kGeqrf, kGesv, kGetri, kUnknown };
  const auto routine = std::ranges::find(names, call.routine) - names.begin();
  if (routine == kUnknown) throw std::runtime_error("unknown routine " + call.routine);

  const int n = call.n, one = 1, room = kWorkPerColumn * n;
  // OpenBLAS is column-major, so its lower triangle is our upper.
  const char* triangle = call.upper ? "L" : "U";
  return [=, pivots = std::vector<int>(room), column = std::vector<T>(room),
          work = std::vector<T>(room)](T* a) mutable {
    int info = 0;
    if (routine == kPotrf) potrf(triangle, &n, a, &n, &info, 1);
    if (routine == kGetrf || routine == kGetri) getrf(&n, &n, a, &n, pivots.data(), &info);
    if (routine == kGetri) getri(&n, a, &n, pivots.data(), work.data(), &room, &info);
    if (routine == kGeqrf) geqrf(&n, &n, a, &n, column.data(), work.data(), &room, &info);
    if (routine == kGesv) {
      std::fill_n(column.begin(), n, T{1});
      gesv(&n, &one, a, &n, pivots.data(), column.data(), &n, &info);
    }
    // A drawn matrix may be singular.
    return routine == kPotrf ? info == 0 : info >= 0;
  };
}

}  // namespace

std::string openblasVersion() { return entry<char*()>("openblas_get_config")(); }

template <typename T>
double runOpenblas(const OpenblasCall& call, const T* input, T* work) {
  entry<void(int)>("openblas_set_num_threads")(call.spread ? 1 : call.threads);
  const int64_t size = int64_t{call.n} * call.n;
  std::copy_n(input, call.batch * size, work);

  const int loops = call.spread ? call.threads : 1;
  const std::vector<std::function<bool(T*)>> routines(loops, routineOf<T>(call));
  std::atomic<bool> failed = false;
  std::barrier together(loops);
  const auto loop = [&](int index) {
    for (int64_t b = call.batch * index / loops; b < call.batch * (index + 1) / loops; ++b) {
      if (!routines[index](work + b * size)) failed = true;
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

  if (failed) throw std::runtime_error("OpenBLAS's " + call.routine + " failed");
  return time.count();
}

template double runOpenblas(const OpenblasCall&, const float*, float*);
template double runOpenblas(const OpenblasCall&, const double*, double*);

}  // namespace testkit
