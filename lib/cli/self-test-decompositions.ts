// The self-test's cases for LU, QR, pivoted Cholesky, spectra and least squares. Each matrix is made
// from the factors that are then asked for.
import { BatchlinError, choleskyPivoted, eigh, inv, lstsq, lu, pinv, qr } from '../index.js';
import { solve, svd, type Device, type HostArray } from '../index.js';
import { EIGH_GPU_ROUTES } from '../plan/eigh-gpu.js';
import { LSTSQ_GPU_ROUTES } from '../plan/lstsq-gpu.js';
import { LU_ROUTES } from '../plan/lu-types.js';
import { PIVOTED_CPU_ROUTES, PIVOTED_ROUTES } from '../plan/pivoted.js';
import { QR_CPU_ROUTES, QR_GPU_ROUTES } from '../plan/qr-types.js';
import { SPECTRAL_CPU_ROUTES } from '../plan/spectra-types.js';
import { SVD_GPU_ROUTES } from '../plan/svd-gpu.js';
import type { FloatType } from './arguments.js';
import { host, pattern, product, tabulate, TOLERANCE, transposed } from './self-test-parts.js';
import type { Case, Outcome, Rows } from './self-test-parts.js';

/** A route gets the first of these sizes that it takes. A square matrix is n × n. */
const SIZES = [
  { m: 363, n: 136 },
  { m: 107, n: 40 },
  { m: 32, n: 12 },
  { m: 8, n: 3 },
  { m: 4, n: 3 },
];

/** The first columns of the fourth cosine transform, which is orthogonal. */
function cosines(m: number, n: number): Rows {
  return tabulate(
    m,
    n,
    (i, j) => Math.sqrt(2 / m) * Math.cos((Math.PI * (i + 0.5) * (j + 0.5)) / m),
  );
}

/** left diag(middle) rightᵀ */
function compose(left: Rows, middle: ArrayLike<number>, right: Rows): Rows {
  return product(
    left.map((row) => row.map((value, j) => value * middle[j])),
    right,
  );
}

interface Samples {
  /** The singular values of `tall` and of `symmetric`. */
  readonly s: number[];
  readonly tall: Rows;
  readonly symmetric: Rows;
  /** u r */
  readonly triangular: Rows;
  readonly u: Rows;
  readonly r: Rows;
  /** L U with its first row moved to the end. `factor` holds L and U as `lu` gives them. */
  readonly square: Rows;
  readonly factor: Rows;
  readonly deficient: Rows;
  readonly pseudoInverse: Rows;
  /** A solution to look for. */
  readonly x: Rows;
}

function makeSamples({ m, n }: (typeof SIZES)[number]): Samples {
  const [u, v] = [cosines(m, n), cosines(n, n)];
  const s = Array.from({ length: n }, (_, j) => 2 - j / n);
  const x = tabulate(n, 3, pattern);
  // L is small below its diagonal, so there is no doubt about any pivot.
  const factor = tabulate(n, n, (i, j) => (i === j ? 2 + (i % 3) : pattern(i, j) / 32));
  const l = tabulate(n, n, (i, j) => (j < i ? factor[i][j] : Number(i === j)));
  const r = tabulate(n, n, (i, j) => (j < i ? 0 : factor[i][j]));
  const [first, ...others] = product(l, transposed(r));
  const lacking = s.with(n - 1, 0);
  return {
    ...{ u, s, x, factor, r },
    square: [...others, first],
    symmetric: compose(v, s, v),
    triangular: product(u, transposed(r)),
    tall: compose(u, s, v),
    deficient: compose(u, lacking, v),
    pseudoInverse: compose(
      v,
      lacking.map((value) => value && 1 / value),
      u,
    ),
  };
}

function rowsOf({ data, shape: [rows, columns] }: HostArray): Rows {
  return tabulate(rows, columns, (i, j) => data[i * columns + j]);
}

function outcome(actual: Rows, expected: Rows): Outcome {
  const data = Float64Array.from(actual.flat());
  return [{ data, shape: [data.length] }, expected];
}

function casesIn(device: Device, dtype: FloatType, samplesOf: (at: number) => Samples): Case[] {
  function each<Route extends string>(
    op: string,
    cpu: readonly Route[],
    gpu: readonly Route[],
    attempt: (samples: Samples, options: { device: Device; route: Route }) => Promise<Outcome>,
  ): Case[] {
    async function run(route: Route, at: number): Promise<Outcome> {
      try {
        return await attempt(samplesOf(at), { device, route });
      } catch (error) {
        const refused = error instanceof BatchlinError && error.code === 'ERR_OPTION';
        if (refused && at + 1 < SIZES.length) return run(route, at + 1);
        throw error;
      }
    }
    const routes = device.kind === 'cpu' ? cpu : gpu.filter((route) => !cpu.includes(route));
    const tolerance = TOLERANCE[dtype];
    return routes.map((route) => ({ op, route, dtype, tolerance, run: () => run(route, 0) }));
  }
  const typed = (rows: Rows): HostArray<Float32Array | Float64Array> => host(rows, dtype);
  const cpu = SPECTRAL_CPU_ROUTES;
  return [
    ...each('lu', cpu, LU_ROUTES, async ({ square, factor }, options) => [
      (await lu(typed(square), options)).factor,
      factor,
    ]),
    ...each('solve', cpu, LU_ROUTES, async ({ square, x }, options) => [
      await solve(typed(square), typed(product(square, transposed(x))), options),
      x,
    ]),
    ...each('inv', cpu, LU_ROUTES, async ({ square, x }, options) => {
      const inverse = rowsOf(await inv(typed(square), options));
      return outcome(product(inverse, product(transposed(x), square)), x);
    }),
    ...each('qr', QR_CPU_ROUTES, QR_GPU_ROUTES, async ({ triangular, u, r }, options) => {
      const found = await qr(typed(triangular), options);
      return outcome([...rowsOf(found.q), ...rowsOf(found.r)], [...u, ...r]);
    }),
    ...each('choleskyPivoted', PIVOTED_CPU_ROUTES, PIVOTED_ROUTES, async (samples, options) => {
      const factor = rowsOf((await choleskyPivoted(typed(samples.symmetric), options)).factor);
      return outcome(product(factor, factor), samples.symmetric);
    }),
    ...each('eigh', cpu, EIGH_GPU_ROUTES, async ({ symmetric, s }, options) => {
      const { values, vectors } = await eigh(typed(symmetric), options);
      const whole = compose(rowsOf(vectors), values.data, rowsOf(vectors));
      return outcome([Array.from(values.data), ...whole], [s.toReversed(), ...symmetric]);
    }),
    ...each('svd', cpu, SVD_GPU_ROUTES, async ({ tall, s }, options) => {
      const found = await svd(typed(tall), options);
      const whole = compose(rowsOf(found.u), found.s.data, transposed(rowsOf(found.vt)));
      return outcome([Array.from(found.s.data), ...whole], [s, ...tall]);
    }),
    ...each('lstsq', cpu, LSTSQ_GPU_ROUTES, async ({ tall, x }, options) => [
      (await lstsq(typed(tall), typed(product(tall, transposed(x))), options)).solution,
      x,
    ]),
    ...each('pinv', cpu, LSTSQ_GPU_ROUTES, async ({ deficient, pseudoInverse }, options) => [
      await pinv(typed(deficient), options),
      pseudoInverse,
    ]),
  ];
}

export function decompositionCases(device: Device): Case[] {
  const made: Record<number, Samples | undefined> = {};
  const samplesOf = (at: number): Samples => (made[at] ??= makeSamples(SIZES[at]));
  return [...casesIn(device, 'float32', samplesOf), ...casesIn(device, 'float64', samplesOf)];
}
