// lstsq and pinv: least squares of any shape and rank.
import { describedOther, type Op, type Operand } from '../../call/index.js';
import { EPSILON } from '../../dtype.js';
import { requirePaired } from '../../labels.js';
import { checkAmount, checkFlag, type RawOptions } from '../../options.js';
import { LSTSQ_PLANNER, PINV_PLANNER } from '../../plan/spectra.js';
import { SPECTRAL_CPU_ROUTES, type SpectralPlan } from '../../plan/spectra-types.js';
import { elementsOf } from '../../shape.js';
import { layOutSides, takeSides, unify } from '../solve/layout.js';
import { checkMatrices, routing, type Matrices } from './shared.js';

/** A default past this cuts singular values that most data need. Only float32 gets there. */
const COARSE_RCOND = 0.01;
let hasWarned = false;

/** The type that the matrices came in sets the default, as it is their rounding that counts. */
function checkRcond({ rcond }: RawOptions, { m, n, dtype }: Matrices): number {
  const given = checkAmount(rcond, 'rcond');
  if (given !== undefined) return given;
  const standard = Math.max(m, n) * EPSILON[dtype];
  if (standard > COARSE_RCOND && m * n > 0 && !hasWarned) {
    hasWarned = true;
    process.emitWarning(
      `For ${m} × ${n} in ${dtype}, singular values up to ${standard.toPrecision(2)} times the ` +
        'largest count as zero by default. Give a smaller rcond, such as 1e-5, or use float64.',
      'BatchlinWarning',
    );
  }
  return standard;
}

/** a's columns are the unknowns, so only its rows need go with those of b. */
function requireRowsPaired(a: unknown, b: unknown, options: RawOptions): void {
  const rows = (a as { labels?: { rows?: unknown } } | null)?.labels?.rows;
  if (rows) requirePaired({ labels: { rows } }, b, options);
}

export const LSTSQ: Op<SpectralPlan> = {
  name: 'lstsq',
  arity: 2,
  settings: ['rcond', 'ridge', 'vector', 'route'],
  takesOrder: true,
  cpuRoutes: SPECTRAL_CPU_ROUTES,
  described: ['otherShape', 'otherDtype'],
  standIns(a: Operand, options) {
    const vectors = a.shape.slice(0, -1);
    return [[a, describedOther(a, options, options.vector ? vectors : [...vectors, 1])]];
  },
  check(take, args, options) {
    requireRowsPaired(args[0], args[1], options);
    const a = take.matrices(args[0], 'a', options);
    const own = checkMatrices(a);
    const { members, m, n } = own;
    const b = takeSides(take, args[1], 'b', a, options);
    const layout = layOutSides('a', a.shape, b.shape, checkFlag(options.vector, 'vector'));
    const dtype = unify([a, b], layout);
    const rcond = checkRcond(options, own);
    const ridge = checkAmount(options.ridge, 'ridge') ?? 0;
    const { k, batchSizes, varies } = layout;
    const batch = elementsOf(batchSizes);
    const sizes = { batch, matrices: own.batch, m, n, k, dtype, ridged: ridge > 0 };
    return {
      inputs: [a, b],
      outputs: [
        { key: 'solution', shape: layout.shape, dtype },
        { key: 'rank', shape: members, dtype: 'int32' },
      ],
      // The ranks are found even where there is nothing to solve.
      items: elementsOf(a.shape) > 0 ? (batchSizes[0] ?? 1) : 0,
      ...routing(LSTSQ_PLANNER, sizes, options, (last) => [
        'lstsq',
        [m, n, k, batchSizes.length, batchSizes, varies, rcond, ridge, last],
      ]),
    };
  },
};

export const PINV: Op<SpectralPlan> = {
  name: 'pinv',
  arity: 1,
  settings: ['rcond', 'route'],
  takesOrder: true,
  cpuRoutes: SPECTRAL_CPU_ROUTES,
  check(take, [input], options) {
    const a = take.matrices(input, 'a', options);
    const own = checkMatrices(a);
    const { members, batch, m, n, dtype } = own;
    const rcond = checkRcond(options, own);
    return {
      inputs: [a],
      outputs: [{ key: 'inverse', shape: [...members, n, m], dtype }],
      items: m * n > 0 ? batch : 0,
      ...routing(PINV_PLANNER, { batch, m, n, dtype }, options, (last) => [
        'pinv',
        [batch, m, n, rcond, last],
      ]),
    };
  },
};
