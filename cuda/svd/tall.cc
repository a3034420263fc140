// The SVD of matrices that are far from square: QR of the tall form, the SVD of R, and one product.
#include "cuda/qr/qr.h"
#include "cuda/svd/steps.h"

namespace batchlin::cuda::singular {

template <class T>
void decomposeTall(const Context& context, const Matrices<T>& p, const SvdPlan& plan,
                   const Watch& watch) {
  const int64_t m = p.rows(), n = p.order(), width = p.width(), square = p.batch * n * n;
  const bool vectors = p.u != nullptr;
  const Scratch<T> q(context, vectors ? p.batch * m * width : 0), core(context, square);
  const Scratch<int> keys(context, p.batch);
  // Roughly, for a caller who watches.
  const double factored = static_cast<double>(m) / (m + 8 * n);
  {
    const Scratch<T> r(context, p.batch * width * n);
    const Scratch<int32_t> exponents(context, p.batch * n);
    const MatrixBatch<const T> a = dense(p.a, p.m, p.n);
    factorQr<T>(context,
                {.batch = p.batch,
                 .m = m,
                 .n = n,
                 .a = p.wide() ? a.transposed() : a,
                 .r = r.get(),
                 .q = vectors ? q.get() : nullptr,
                 .complete = p.full,
                 .exponents = exponents.get()},
                plan.qr, watch.part(0, factored));
    copyNormalised<T>(context, {dense(r.get(), width, n), p.batch, n, n, exponents.get(), n},
                      dense(core.get(), n, n), keys.get());
  }

  const Scratch<T> u(context, vectors ? square : 0), vt(context, vectors ? square : 0);
  decomposeDirectly<T>(context,
                       {core.get(), vectors ? u.get() : nullptr, p.s, vectors ? vt.get() : nullptr,
                        p.fault, p.batch, n, n, false},
                       plan, watch.part(factored, 1));
  if (vectors) {
    const MatrixBatch<T> basis = dense(q.get(), m, width);
    blockProduct<T>(context, p.batch, m, n, n, 1, blockOf(basis), blockOf(dense(u.get(), n, n)), 0,
                    blockOf(p.left()), plan.groupSize);
    copyMatrices<T>(context, p.batch, m, width - n, basis.from(0, 0, n), p.left().from(0, 0, n));
    copyMatrices<T>(context, p.batch, n, n, dense(vt.get(), n, n), p.right().transposed());
  }
  finishResults(context, p, keys.get());
}

template void decomposeTall(const Context&, const Matrices<float>&, const SvdPlan&, const Watch&);
template void decomposeTall(const Context&, const Matrices<double>&, const SvdPlan&, const Watch&);

}  // namespace batchlin::cuda::singular
