// The group 'drawn': Cholesky on shapes that a seed draws, in each type and triangle.
import { seededUniform } from '../test/support/families.js';
import type { FloatType } from '../test/support/oracle.js';
import type { Drawing } from './everyday/draw.js';
import type { Case } from './shapes.js';

const TYPES: FloatType[] = ['float32', 'float64'];
/** For each type and triangle. */
const ROWS = 20;
const LEAST_ORDER = 2;
/** The greatest order, and the elements that a batch may have unless one matrix has more. */
const LIMITS = {
  cuda: { order: 16384, elements: 2 ** 26 },
  cpu: { order: 1024, elements: 2 ** 20 },
};

/** Orders take one of ROWS equal parts of a log scale each. Batches are log-uniform. */
export function drawCases({ seed, kind, scale }: Drawing, only?: FloatType): Case[] {
  const uniform = seededUniform(seed);
  const { order, elements } = LIMITS[kind];
  const draw = (dtype: FloatType, upper: boolean): Case[] =>
    Array.from({ length: ROWS }, (_, row) => {
      const n = Math.round(LEAST_ORDER * (order / LEAST_ORDER) ** ((row + uniform()) / ROWS));
      const batch = Math.round(Math.max(1, (scale * elements) / n ** 2) ** uniform());
      return { group: `${dtype} ${upper ? 'upper' : 'lower'}`, batch, n, dtype, upper };
    });
  const all = TYPES.flatMap((dtype) => [false, true].flatMap((upper) => draw(dtype, upper)));
  return all.filter(({ dtype }) => only === undefined || dtype === only);
}
