// On most cards FP64 is so slow that it binds a product, and the zeros that pad a tile cost as much
// as its terms. The other estimates are Hopper's, and know nothing of that.
import { overlapped, roundUp, type Cut, type ProductTimes } from './matmul-cost.js';
import type { MatmulRoute } from './matmul-types.js';

/** Multiply-adds of float32 that a multiprocessor makes in a nanosecond. */
const FLOAT32_RATE = 256;

/** Of one member, in pieces of the tensor cores' size. */
function paddedTerms({ problem }: ProductTimes, route: MatmulRoute, cut: Cut): number {
  const { m, n, k, symmetric } = problem;
  const share = symmetric ? 0.5 + 0.5 / Math.ceil(m / 16) : 1;
  if (route === 'whole') return share * roundUp(m, 16) * roundUp(n, 8) * roundUp(k, 8);
  const [high, wide] = cut.tileRows < cut.tileColumns ? [n, m] : [m, n];
  const unit = Math.min(cut.tileRows, cut.tileColumns, 16);
  return share * roundUp(high, 16) * roundUp(wide, unit) * roundUp(k, 16);
}

/** Corrects an estimate for such a card. A route without a `cut` uses ordinary arithmetic. */
export function withSlowFloat64(
  times: ProductTimes,
  nanoseconds: number,
  route: MatmulRoute,
  cut?: Cut,
): number {
  const { float64Slowdown, multiprocessors } = times.facts;
  if (times.type !== 'float64' || float64Slowdown <= 2) return nanoseconds;
  const { batch, m, n, k } = times.problem;
  let busiest = (batch * m * n * k) / multiprocessors;
  if (cut) {
    const members = route === 'whole' ? Math.max(Math.floor(cut.tileRows / m), 1) : 1;
    const tiles = Math.ceil(m / cut.tileRows) * Math.ceil(n / cut.tileColumns);
    const blocks = Math.ceil(batch / members) * tiles * cut.splits;
    const share = Math.ceil(blocks / multiprocessors) / blocks;
    busiest = share * batch * paddedTerms(times, route, cut);
  }
  return overlapped(nanoseconds, (busiest * float64Slowdown) / FLOAT32_RATE);
}
