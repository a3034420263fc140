// The small problems of the self-test: one for each route, with answers from plain arithmetic.
import { cholesky, choleskyLogDet, choleskySolve, choleskyUpdate, dequantize } from '../index.js';
import { linear, matmul, moeFeedForward, moeRoute, quantize, solveSpd, topK } from '../index.js';
import type { Device, HostArray, QuantizedArray } from '../index.js';
import type { FloatType } from './arguments.js';
import { decompositionCases } from './self-test-decompositions.js';
import { host, pattern, product, tabulate, TOLERANCE, transposed } from './self-test-parts.js';
import type { Case, Outcome, Rows } from './self-test-parts.js';

/** Every route that limits the order takes the first. The second is more than two tiles of 128. */
const [SMALL, LARGE] = [12, 272];
const SMALL_ROUTES = ['interleaved', 'warp', 'small', 'fused', 'tiny', 'shallow'];
/** Products with quantised weights may narrow their activations. */
const QUANTISED = { tolerance: 3e-2, width: 256 };

/** a = l lᵀ and a x = b, well conditioned. */
type System = Record<'l' | 'a' | 'x' | 'b', Rows>;

function makeSystem(n: number): System {
  const l = tabulate(n, n, (i, j) => (j > i ? 0 : i === j ? 2 + (i % 3) : pattern(i, j) / 32));
  const [a, x] = [product(l, l), tabulate(n, 3, pattern)];
  return { l, a, x, b: product(a, transposed(x)) };
}

async function makeWeights(): Promise<[blocks: QuantizedArray, values: Rows]> {
  const { width } = QUANTISED;
  const blocks = await quantize(
    tabulate(width, width, (i, j) => pattern(i, j) / 16),
    'Q4_K',
  );
  const { data } = await dequantize(blocks);
  return [blocks, tabulate(width, width, (i, j) => data[i * width + j])];
}

function denseCases(device: Device, dtype: FloatType, [small, large]: System[]): Case[] {
  function each<const Route extends string>(
    op: string,
    routes: Record<Device['kind'], Route[]>,
    run: (system: System, options: { device: Device; route: Route }) => Promise<Outcome>,
  ): Case[] {
    return routes[device.kind].map((route) => {
      const system = SMALL_ROUTES.includes(route) ? small : large;
      return {
        op,
        route,
        dtype,
        tolerance: TOLERANCE[dtype],
        run: () => run(system, { device, route }),
      };
    });
  }
  const typed = (rows: Rows): HostArray<Float32Array | Float64Array> => host(rows, dtype);
  const cpu: ['interleaved', 'panel'] = ['interleaved', 'panel'];
  const narrowed = dtype === 'float32' ? (['tensor'] as const) : [];
  return [
    ...each(
      'cholesky',
      { cpu, cuda: ['warp', 'block', 'mcta', 'blocked'] },
      async ({ a, l }, options) => [await cholesky(typed(a), options), l],
    ),
    ...each(
      'choleskySolve',
      { cpu, cuda: ['small', 'tiled', 'vector'] },
      async ({ l, b, x }, options) => [await choleskySolve(typed(l), typed(b), options), x],
    ),
    ...each('solveSpd', { cpu, cuda: ['fused', 'refined'] }, async ({ a, b, x }, options) => [
      await solveSpd(typed(a), typed(b), { ...options, precision: 'float16' }),
      x,
    ]),
    ...each('choleskyLogDet', { cpu: ['diagonal'], cuda: ['diagonal'] }, async ({ l }) => [
      await choleskyLogDet(typed(l), { device }),
      [[l.reduce((sum, row, i) => sum + 2 * Math.log(row[i]), 0)]],
    ]),
    // Adding 3/4 of the first column of l makes that column 5/4 as long.
    ...each(
      'choleskyUpdate',
      { cpu: ['panel'], cuda: ['warp', 'blocked'] },
      async ({ l }, options) => [
        await choleskyUpdate(typed(l), typed(l.map((row) => [0.75 * row[0]])), options),
        l.map(([first, ...rest]) => [1.25 * first, ...rest]),
      ],
    ),
    ...each(
      'matmul',
      { cpu, cuda: ['tiny', 'thin', 'shallow', 'plain', 'tiled', 'whole', ...narrowed] },
      async ({ a, x, b }, options) => [await matmul(typed(a), typed(x), options), b],
    ),
    ...each('topK', { cpu: ['select'], cuda: ['merge'] }, async ({ a }, options) => [
      (await topK(typed(a), 3, options)).values,
      a.map((row) => row.toSorted((p, q) => q - p).slice(0, 3)),
    ]),
  ];
}

/** Sums of a few hundred eighths are exact, so only the result's own rounding is left. */
function halfCases(device: Device): Case[] {
  if (device.kind === 'cpu') return [];
  const rows = tabulate(LARGE, LARGE - 3, pattern);
  const routes = device.facts.hopper
    ? (['small', 'tiled', 'bulk'] as const)
    : (['small', 'tiled'] as const);
  return routes.map((route) => ({
    op: 'matmul',
    route,
    dtype: 'float16',
    tolerance: 2 ** -10,
    async run() {
      using x = await device.upload(rows, { dtype: 'float16' });
      using gram = device.scope(() => x.matmul(x, { transposeB: true, route }).astype('float32'));
      return [await gram.read(), product(rows, rows)];
    },
  }));
}

function layerCases(device: Device): Case[] {
  const { tolerance, width } = QUANTISED;
  const x = tabulate(4, width, pattern);
  const onCpu = device.kind === 'cpu';
  const common = { dtype: 'float32', tolerance } as const;

  async function route(): Promise<Outcome> {
    const router = tabulate(4, width, (i, j) => pattern(i + 2, j) / 4);
    const { weights } = await moeRoute(host(x), host(router), { device, topK: 4, eps: 0 });
    const shares = product(x, router).map((scores, token) => {
      const powers = scores.map((score) => Math.exp(score / Math.hypot(...x[token])));
      const sum = powers.reduce((p, q) => p + q);
      return powers.map((power) => power / sum).sort((p, q) => q - p);
    });
    return [weights, shares];
  }
  const products = (onCpu ? (['rows'] as const) : (['naive', 'gemv', 'tensor'] as const)).flatMap(
    (route) => {
      async function alone(): Promise<Outcome> {
        const [blocks, w] = await makeWeights();
        return [await linear(host(x), blocks, { device, route }), product(x, w)];
      }
      async function asExpert(): Promise<Outcome> {
        const [blocks, w] = await makeWeights();
        const stack = { ...blocks, shape: [1, width, width] };
        const shape = [x.length, 1];
        const ids = { data: new Int32Array(x.length), shape };
        const weights = { data: new Float32Array(x.length).fill(1), shape };
        const options = { gate: stack, up: stack, down: stack, device, route };
        const gated = product(x, w).map((row) => row.map((h) => (h * h) / (1 + Math.exp(-h))));
        return [await moeFeedForward(host(x), { ids, weights }, options), product(gated, w)];
      }
      return [
        { op: 'linear', route, ...common, run: alone },
        { op: 'moeFeedForward', route, ...common, run: asExpert },
      ];
    },
  );
  return [{ op: 'moeRoute', route: onCpu ? 'rows' : 'fused', ...common, run: route }, ...products];
}

export function casesOf(device: Device): Case[] {
  const systems = [SMALL, LARGE].map(makeSystem);
  const dense = (dtype: FloatType): Case[] => denseCases(device, dtype, systems);
  return [
    ...dense('float32'),
    ...dense('float64'),
    ...decompositionCases(device),
    ...halfCases(device),
    ...layerCases(device),
  ];
}
