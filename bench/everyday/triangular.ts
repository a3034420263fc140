// The group `triangular`: solves and inverses from a factor, of drawn shapes.
import { explain, type SolveRoute, type Tensor } from 'batchlin';

import { BACKWARD_BOUND } from '../../test/support/solve-oracle.js';
import type { Work } from '../products/group.js';
import { spread, sumsOf } from '../products/reference.js';
import { BYTES, drawer, type Drawing } from './draw.js';
import { EPSILON, readCrossings, readLines, someLines, worstWithin } from './sample.js';
import { type Measured, type Measuring, type Suite, timeCall } from './suite.js';

export interface Solve {
  op: 'solveTriangular' | 'choleskySolve' | 'choleskyInverse';
  dtype: 'float32' | 'float64';
  batch: number;
  n: number;
  /** Right-hand sides. For an inverse, n. */
  k: number;
  upper: boolean;
  transpose: boolean;
}

const FORMS = [
  { op: 'solveTriangular', transpose: false },
  { op: 'solveTriangular', transpose: true },
  { op: 'choleskySolve', transpose: false },
  { op: 'choleskyInverse', transpose: false },
] as const;

const LAYOUTS = [
  { many: false, upper: false },
  { many: false, upper: true },
  { many: true, upper: false },
  { many: true, upper: false },
  { many: true, upper: true },
];

/** Solves run far below the roofline, so they get this share of the work that products get. */
const WORK_SHARE = 0.25;

function work({ op, dtype, batch, n, k }: Solve): Work {
  const inverse = op === 'choleskyInverse';
  const elements = (n * (n + 1)) / 2 + (inverse ? 1 : 2) * n * k;
  const sweeps = inverse ? 2 / 3 : op === 'choleskySolve' ? 2 : 1;
  return { bytes: batch * elements * BYTES[dtype], operations: batch * sweeps * n * n * k };
}

export function drawSolves(drawing: Drawing): Solve[] {
  const draw = drawer({ ...drawing, scale: drawing.scale * WORK_SHARE }, work);
  return (['float32', 'float64'] as const).flatMap((dtype) =>
    FORMS.flatMap((form) =>
      LAYOUTS.map(({ many, upper }) =>
        draw((size) => {
          const n = size(2, many ? 2048 : 12_000);
          const k = form.op === 'choleskyInverse' ? n : size(1, many ? 2048 : 500_000);
          return { ...form, dtype, batch: many ? size(2, 50_000) : 1, n, k, upper };
        }),
      ),
    ),
  );
}

function label({ op, batch, n, k, upper, transpose }: Solve): string {
  const sides = op === 'choleskyInverse' ? '' : `, k ${k}`;
  return `${op} ${batch}x${n}${sides}${upper ? ', upper' : ''}${transpose ? ', T' : ''}`;
}

/** The backward error of docs/solves.md in M X = B, over some rows. Without `b`, B is the identity. */
async function check(one: Solve, matrix: Tensor, x: Tensor, b?: Tensor): Promise<number> {
  const { dtype, batch, n, k } = one;
  const [is, js] = [someLines(n, n), someLines(k, n)];
  const errors: number[] = [];
  for (const member of spread(batch, 3)) {
    const rows = await readLines(matrix, member, one.transpose ? 'columns' : 'rows', is);
    const columns = await readLines(x, member, 'columns', js);
    const sides = b
      ? await readCrossings(b, member, is, js)
      : is.map((i) => js.map((j) => Number(i === j)));
    for (const [j, column] of columns.entries()) {
      const residuals = rows.map((row, i) => sumsOf(row, column, -sides[i][j]));
      const scale = EPSILON[dtype] * Math.max(...residuals.map(({ magnitudes }) => magnitudes));
      errors.push(...residuals.map(({ exact }) => Math.abs(exact) / scale));
    }
  }
  return worstWithin(errors, BACKWARD_BOUND);
}

async function measure(one: Solve, { device, own, tuning }: Measuring): Promise<Measured> {
  const { op, dtype, batch, n, k, upper, transpose } = one;
  const { a, factor } = device.scope(() => {
    const noise = device.randn([batch, n, n], { dtype, seed: 1 }).mul(0.08 / Math.sqrt(n));
    const sum = noise.add(noise.transpose()).addDiagonal(1);
    return { a: own(sum), factor: own(sum.choleskyEx({ upper }).factor) };
  });
  const b =
    op === 'choleskyInverse' ? undefined : own(device.randn([batch, n, k], { dtype, seed: 2 }));
  const out = own(device.zeros([batch, n, k], { dtype }));
  const settings = {
    upper,
    route: tuning.route as SolveRoute,
    ...(op === 'solveTriangular' && { transpose }),
  };
  const microseconds = await timeCall(device, () =>
    op === 'choleskyInverse' || !b
      ? factor.choleskyInverse({ ...settings, out })
      : factor[op](b, { ...settings, out }),
  );
  const shapes = { shape: factor.shape, ...(b && { otherShape: b.shape }) };
  const { route } = await explain(op, { ...settings, ...shapes, dtype, device });
  return {
    microseconds,
    route,
    error: await check(one, op === 'solveTriangular' ? factor : a, out, b),
  };
}

export const triangular: Suite<Solve> = {
  caption: 'batch x n, in device time; backward errors in units of ε',
  routed: true,
  dropsShort: false,
  cases: drawSolves,
  label,
  work,
  measure,
};
