// The two routes of lstsq and pinv. What a group of lanes leaves unsolved goes to a Fitter.
#include "native/core/lstsq.h"

#include "native/cpu/spectra/fitter.h"
#include "native/cpu/spectra/lanes.h"
#include "native/cpu/spectra/spectra.h"

namespace batchlin::cpu {
namespace spectra {
namespace {

// A call of either operation. pinv has neither `b` nor `rank`, and its k is min(m, n).
template <class T>
class Fit {
 public:
  Fit(Context& context, const LstsqParams& p, bool inverts)
      : context_(context),
        p_(p),
        long_(std::max(p.m, p.n)),
        short_(std::min(p.m, p.n)),
        results_(inverts ? p.m * p.n : p.n * p.k),
        shape_{p.m, p.n, p.k, p.rcond, p.ridge, p.cpuQr, inverts} {
    for (int axis = 0; axis < p.batchRank; ++axis) {
      if (p.a.batchStrides[axis] != 0) continue;
      shape_.sharesMatrix = true;
      sharers_ *= p.batchSizes[axis];
    }
  }

  void run() const {
    if (p_.cpuRoute == SpectralRoute::Interleaved) return runInLanes();
    const double sideCycles = 2000 + long_ * p_.k * (10 + short_ / 2.0);
    const double matrixCycles = 5000 + long_ * short_ * (5 + short_ / 3.0);
    const double factored = matrixCycles / (matrixCycles + sharers_ * sideCycles);
    const auto body = [&](Fitter<T>& fitter, int64_t matrix, const Watch& watch) {
      if (!factor(fitter, memberAt(matrix, 0), watch.part(0, factored))) return;
      if (sharers_ == 1) return solve(fitter, memberAt(matrix, 0), watch.part(factored, 1));
      const auto each = [&](NoMemory&, int64_t sharer, const Watch& own) {
        solve(fitter, memberAt(matrix, sharer), own);
      };
      forMembers<NoMemory>(context_, sharers_, sideCycles, watch.part(factored, 1), each);
    };
    forMembers<Fitter<T>>(context_, p_.batch / sharers_, matrixCycles + sharers_ * sideCycles,
                          p_.watch, body, shape_);
  }

 private:
  struct NoMemory {
    explicit NoMemory(Context&) {}
  };

  struct Lanes : LaneGroup<T> {
    using LaneGroup<T>::LaneGroup;
    std::optional<Fitter<T>> fitter;
  };

  const T* aOf(int64_t member) const { return memberOf<T>(p_, p_.a, member); }
  const T* bOf(int64_t member) const { return p_.b.data ? memberOf<T>(p_, p_.b, member) : nullptr; }

  // The member that is this one of those that share this one of the distinct matrices.
  int64_t memberAt(int64_t matrix, int64_t sharer) const {
    int64_t member = 0, stride = 1;
    for (int axis = p_.batchRank - 1; axis >= 0; stride *= p_.batchSizes[axis--]) {
      int64_t& index = p_.a.batchStrides[axis] != 0 ? matrix : sharer;
      member += index % p_.batchSizes[axis] * stride;
      index /= p_.batchSizes[axis];
    }
    return member;
  }

  // Only the first of the members that share a matrix writes its rank.
  void storeRank(int64_t member, int32_t rank) const {
    if (!p_.rank) return;
    if (sharers_ == 1) return void(p_.rank[member] = rank);
    const int64_t matrix = (aOf(member) - static_cast<const T*>(p_.a.data)) / (p_.m * p_.n);
    if (member == memberAt(matrix, 0)) p_.rank[matrix] = rank;
  }

  bool factor(Fitter<T>& fitter, int64_t member, const Watch& watch) const {
    if (!fitter.factor(aOf(member), bOf(member), watch)) return reportFault(p_.fault), false;
    storeRank(member, fitter.rank());
    return true;
  }

  void solve(const Fitter<T>& fitter, int64_t member, const Watch& watch) const {
    if (p_.k == 0) return;
    T* const x = static_cast<T*>(p_.x) + member * results_;
    shape_.inverts ? fitter.invert(x, watch) : fitter.solve(bOf(member), x, watch);
  }

  T* load(Lanes& group, const Broadcast& operand, int elements) const {
    const bool dense = p_.batchRank == 0 || (p_.batchRank == 1 && operand.batchStrides[0] != 0);
    if (dense) return group.load(elements, operand.data);
    return group.gather(elements, [&](int64_t at) { return memberOf<T>(p_, operand, at); });
  }

  void runInLanes() const {
    requireFitsLanes(long_ * std::max(short_, p_.k));
    const int m = static_cast<int>(p_.m), n = static_cast<int>(p_.n), k = static_cast<int>(p_.k);
    const int64_t scratch = (long_ + 2 * short_ + 2) * (short_ + k + 1);
    const auto kernel = spectralKernels<T>(context_).fitLanes;
    const auto body = [&](Lanes& group, int64_t index, const Watch& watch) {
      group.begin(index, p_.batch);
      const T* const b = shape_.inverts ? nullptr
                         : k > 0        ? load(group, p_.b, m * k)
                                        : group.take(0);
      const LaneFit<T> lanes{m,
                             n,
                             k,
                             p_.rcond,
                             p_.ridge,
                             load(group, p_.a, m * n),
                             b,
                             group.take(results_),
                             group.take(scratch)};
      const uint32_t solved = kernel(lanes);
      group.store(lanes.x, results_, p_.x);
      for (int lane = 0; lane < group.count; ++lane) {
        const int64_t member = group.first + lane;
        if (solved >> lane & 1) {
          storeRank(member, static_cast<int32_t>(short_));
          continue;
        }
        if (!group.fitter) group.fitter.emplace(context_, shape_);
        if (factor(*group.fitter, member, watch)) solve(*group.fitter, member, watch);
      }
    };
    const int64_t groups = ceilDiv(p_.batch, context_.kernels.of<T>().lanes);
    forMembers<Lanes>(context_, groups, 300 + 3.0 * long_ * (short_ + 3) * (short_ + k), p_.watch,
                      body, m * (n + k) + results_ + scratch);
  }

  Context& context_;
  const LstsqParams& p_;
  const int64_t long_, short_, results_;
  FitShape shape_;
  int64_t sharers_ = 1;  // The members that each distinct matrix has.
};

void fit(Context& context, const LstsqParams& params, bool inverts) {
  if (params.dtype == Dtype::Float64) return Fit<double>(context, params, inverts).run();
  Fit<float>(context, params, inverts).run();
}

}  // namespace
}  // namespace spectra

void lstsq(Context& context, const LstsqParams& params) { spectra::fit(context, params, false); }

void pinv(Context& context, const PinvParams& params) {
  const LstsqParams asFit{.batchRank = 1,
                          .batchSizes = {params.batch},
                          .batch = params.batch,
                          .m = params.m,
                          .n = params.n,
                          .k = std::min(params.m, params.n),
                          .a = {params.a, {params.m * params.n}},
                          .b = {},
                          .x = params.x,
                          .fault = params.fault,
                          .dtype = params.dtype,
                          .rcond = params.rcond,
                          .cpuRoute = params.cpuRoute,
                          .cpuQr = params.cpuQr,
                          .plan = {},
                          .watch = params.watch};
  spectra::fit(context, asFit, true);
}

}  // namespace batchlin::cpu
