// Every operation that the driver runs, for `explain` and the methods of a tensor.
export { CHOLESKY } from './cholesky/op.js';
export { LOG_DET } from './factors/log-det.js';
export { PIVOTED } from './factors/pivoted.js';
export { UPDATE } from './factors/update.js';
export { FEED_FORWARD } from './layers/feed-forward.js';
export { MOE_FEED_FORWARD } from './layers/moe-feed-forward.js';
export { MOE_ROUTE } from './layers/moe-route.js';
export { LINEAR } from './linear/op.js';
export { LU_SOLVE } from './lu/lu-solve.js';
export { DET, INV, LU, RCOND, SLOGDET, SOLVE } from './lu/op.js';
export { MATMUL } from './matmul/op.js';
export { QR } from './qr/op.js';
export { CHOLESKY_INVERSE, CHOLESKY_SOLVE, SOLVE_SPD, SOLVE_TRIANGULAR } from './solve/op.js';
export { EIGH, EIGVALSH } from './spectra/eigh.js';
export { LSTSQ, PINV } from './spectra/lstsq.js';
export { SVD, SVDVALS } from './spectra/svd.js';
export { TOP_K } from './top-k/op.js';
