// The cut and the time of route 'thin' where cuda/matmul/thin_few.cu takes the product.
import { sizeOf } from '../dtype.js';
import { MOST_SPLITS, overlapped, type ProductTimes, type TimedCut } from './matmul-cost.js';
import { FURTHER_LAUNCH } from './matmul-tiles.js';

const MOST_SIDE = 8;
const LEAST_TERMS = 128;
const LANES = 32;
/** k is split until each multiprocessor has so many runs, or they are this short. */
const RUNS_PER_MULTIPROCESSOR = 96;
const LEAST_TERMS_OF_A_RUN = 512;

/**
 * Nanoseconds of a multiprocessor: for a run, and for each of its sums; for each multiply-add, and
 * each load of adjacent or of scattered terms. Then those of a lone warp, and the share by which
 * memory is slower.
 */
const COSTS = {
  float32: [40, 1.2, 0.008, 0.025, 0.05, 2500, 500, 0.1],
  float64: [40, 10, 0.035, 0.035, 0.08, 2500, 500, 0.1],
};

/** For operands of one type, without a gate. */
export function fewCut(times: ProductTimes): TimedCut | undefined {
  const { type, a, b, problem, facts } = times;
  const { batch, m, n, k, symmetric } = problem;
  const side = Math.max(m, n);
  // A lane may add no more terms than the root of k.
  const least = Math.ceil(Math.sqrt(k) / LANES);
  if (type === 'float16' || side < 2 || side > MOST_SIDE || k < LEAST_TERMS) return undefined;
  if (least > MOST_SPLITS) return undefined;
  const wanted = (RUNS_PER_MULTIPROCESSOR * facts.multiprocessors) / batch;
  const splits = Math.max(
    Math.floor(Math.min(wanted, k / LEAST_TERMS_OF_A_RUN, MOST_SPLITS)),
    least,
  );

  const [perRun, perSum, perProduct, adjacent, scattered, start, perRound, slower] = COSTS[type];
  const padded = side <= MOST_SIDE / 2 ? MOST_SIDE / 2 : MOST_SIDE;
  const loads =
    m * (a.alongRows ? adjacent : scattered) +
    (symmetric ? 0 : n * (b.alongRows ? adjacent : scattered));
  const each = splits * (perRun + padded ** 2 * perSum) + k * (m * padded * perProduct + loads);
  const rounds = Math.ceil((k * padded * sizeOf(type)) / (splits * LANES * 64));
  const nanoseconds =
    overlapped(
      (batch * each) / facts.multiprocessors,
      start + rounds * perRound,
      times.memory * (1 + slower),
    ) + (splits > 1 ? FURTHER_LAUNCH : 0);
  return { tileRows: 0, tileColumns: 0, splits, nanoseconds };
}
