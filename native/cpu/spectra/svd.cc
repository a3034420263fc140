// svd's two routes: QR sweeps across lanes, or a Decomposer for each matrix.
#include "native/core/svd.h"

#include "native/cpu/spectra/decomposer.h"
#include "native/cpu/spectra/lanes.h"
#include "native/cpu/spectra/spectra.h"

namespace batchlin::cpu {
namespace spectra {
namespace {

// The elements of one member's arrays.
struct Extents {
  explicit Extents(const SvdParams& p)
      : a(p.m * p.n),
        s(std::min(p.m, p.n)),
        u(p.m * (p.full ? p.m : s)),
        vt((p.full ? p.n : s) * p.n) {}

  int64_t a, s, u, vt;
};

template <class T>
void svdInLanes(Context& context, const SvdParams& p) {
  const int m = static_cast<int>(p.m), n = static_cast<int>(p.n);
  const Extents of(p);
  requireFitsLanes(std::max(of.u, of.vt));
  const int64_t scratch = of.a + (2 * of.s + 3) * of.s + std::max(of.u, of.vt);
  const auto kernel = spectralKernels<T>(context).svdLanes;
  const auto body = [&](LaneGroup<T>& group, int64_t index, const Watch&) {
    group.begin(index, p.batch);
    const LaneSvd<T> lanes{m,
                           n,
                           p.full,
                           group.load(of.a, p.a),
                           p.u ? group.take(of.u) : nullptr,
                           group.take(of.s),
                           p.u ? group.take(of.vt) : nullptr,
                           group.take(scratch)};
    if (!kernel(lanes)) reportFault(p.fault);
    group.store(lanes.u, of.u, p.u);
    group.store(lanes.s, of.s, p.s);
    group.store(lanes.vt, of.vt, p.vt);
  };
  const int64_t groups = ceilDiv(p.batch, context.kernels.of<T>().lanes);
  forMembers<LaneGroup<T>>(context, groups, 5.0 * (of.s + 2) * of.s * (m + n + 40), p.watch, body,
                           of.a + of.u + of.s + of.vt + scratch);
}

template <class T>
void svdOf(Context& context, const SvdParams& p) {
  if (p.cpuRoute == SpectralRoute::Interleaved) return svdInLanes<T>(context, p);
  const Extents of(p);
  const auto body = [&](Decomposer<T>& decomposer, int64_t at, const Watch& watch) {
    const auto member = [&](void* all, int64_t each) {
      return all ? static_cast<T*>(all) + at * each : nullptr;
    };
    const T* const a = static_cast<const T*>(p.a) + at * of.a;
    if (!decomposer.solve(a, member(p.u, of.u), member(p.s, of.s), member(p.vt, of.vt), watch)) {
      reportFault(p.fault);
    }
  };
  forMembers<Decomposer<T>>(context, p.batch, 2 * spectrumCycles(std::max(p.m, p.n), of.s), p.watch,
                            body, SvdShape{p.m, p.n, p.u != nullptr, p.full, p.cpuQr});
}

}  // namespace
}  // namespace spectra

void svd(Context& context, const SvdParams& params) {
  if (params.dtype == Dtype::Float64) return spectra::svdOf<double>(context, params);
  spectra::svdOf<float>(context, params);
}

}  // namespace batchlin::cpu
