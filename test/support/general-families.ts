// Seeded families of general and of symmetric test matrices, after those of LAPACK's own tests.
import { normalFrom, seededUniform } from './families.js';
import { EPSILON, type Matrix, transposed, zeros } from './general-judges.js';
import type { FloatType } from './oracle.js';
import type { Floats } from './row.js';

interface Draw {
  m: number;
  n: number;
  dtype: FloatType;
  symmetric: boolean;
  uniform: () => number;
}

type Pattern = (draw: Draw) => Matrix;

/** The entry of a normal matrix times `weight`. A symmetric one mirrors its lower triangle. */
function weighted(weight: (i: number, j: number, draw: Draw) => number): Pattern {
  return (draw) => {
    const { m, n, symmetric, uniform } = draw;
    const a = zeros(m, n);
    for (let i = 0; i < m; i++) {
      for (let j = 0; j < (symmetric ? i + 1 : n); j++) {
        const factor = weight(i, j, draw);
        if (factor !== 0) a.data[i * n + j] = factor * normalFrom(uniform);
      }
    }
    return a;
  };
}

/** Rounds of rotations of pairs of rows, which spread each row over all. The cost is O(m n log m). */
function mixRows({ rows, columns, data }: Matrix, uniform: () => number): void {
  for (let round = 0; round < 2; round++) {
    for (let gap = 1; gap < rows; gap *= 2) {
      for (let i = 0; i < rows; i++) {
        if (i & gap) continue;
        const angle = 2 * Math.PI * uniform();
        const [c, s] = [Math.cos(angle), Math.sin(angle)];
        const [p, q] = [i * columns, ((i + gap) % rows) * columns];
        for (let j = 0; j < columns; j++) {
          const x = data[p + j];
          data[p + j] = c * x + s * data[q + j];
          data[q + j] = c * data[q + j] - s * x;
        }
      }
    }
  }
}

/** Singular value k of r is `value`, in dense bases. A third of the eigenvalues are negative. */
function spectrum(value: (k: number, r: number, epsilon: number) => number): Pattern {
  return ({ m, n, dtype, symmetric, uniform }) => {
    const r = Math.min(m, n);
    const flipped = zeros(n, m);
    for (let k = 0; k < r; k++) {
      flipped.data[k * m + k] = (k % 3 === 1 ? -1 : 1) * value(k, r, EPSILON[dtype]);
    }
    const seed = Math.floor(uniform() * 2 ** 31);
    mixRows(flipped, seededUniform(seed));
    const a = transposed(flipped);
    mixRows(a, symmetric ? seededUniform(seed) : uniform);
    return a;
  };
}

/** From 1 at the first of `count` down to ε at the last. */
const fall = (k: number, count: number, epsilon: number): number =>
  epsilon ** (k / Math.max(count - 1, 1));

function graded(byRow: boolean): Pattern {
  return weighted((i, j, { m, n, dtype, symmetric }) => {
    // Rows fall and columns rise, as some methods mind the direction.
    const grade = (k: number): number =>
      byRow ? fall(k, m, EPSILON[dtype]) : fall(n - 1 - k, n, EPSILON[dtype]);
    return symmetric ? Math.sqrt(grade(i) * grade(j)) : grade(byRow ? i : j);
  });
}

function filled(entry: (i: number, j: number, n: number) => number): Pattern {
  return ({ m, n }) => {
    const a = zeros(m, n);
    for (let at = 0; at < m * n; at++) a.data[at] = entry(Math.floor(at / n), at % n, n);
    return a;
  };
}

const PATTERNS = {
  normal: weighted(() => 1),
  /** Of rank ⌈r / 2⌉, but for rounding. */
  deficient: spectrum((k, r) => (2 * k < r ? 1 + k / r : 0)),
  nearlyDeficient: spectrum((k, r, epsilon) => (2 * k < r ? 1 + k / r : (4 + k / r) * epsilon)),
  repeated: spectrum((k, r) => (3 * k < r ? 2 : 1)),
  clustered: spectrum((k, _, epsilon) => 1 + k * (k % 2 ? 2 * epsilon : Math.sqrt(epsilon))),
  geometric: spectrum(fall),
  gradedRows: graded(true),
  gradedColumns: graded(false),
  banded: weighted((i, j) => (i - j <= 2 && j - i <= 1 ? 1 : 0)),
  diagonal: weighted((i, j) => (i === j ? 1 : 0)),
  /** Upper. A symmetric one is an arrowhead. */
  triangular: weighted((i, j, { m, symmetric }) => (i <= j || (symmetric && i === m - 1) ? 1 : 0)),
  /** Copies of Wilkinson's tridiagonal matrix of order 21, barely joined: its values come in pairs. */
  glued: filled((i, j) => {
    if (i === j) return Math.abs((i % 21) - 10);
    return Math.abs(i - j) !== 1 ? 0 : Math.max(i, j) % 21 === 0 ? 2 ** -20 : 1;
  }),
  ones: filled(() => 1),
  zero: filled(() => 0),
  identity: filled((i, j) => (i === j ? 1 : 0)),
  large: weighted((_i, _j, { dtype }) => (dtype === 'float32' ? 1e30 : 1e300)),
  small: weighted((_i, _j, { dtype }) => (dtype === 'float32' ? 1e-30 : 1e-300)),
} satisfies Record<string, Pattern>;

export type Family = keyof typeof PATTERNS;

export const FAMILIES = Object.keys(PATTERNS) as readonly Family[];

/** Those whose members are far from singular, as a rule. */
export const REGULAR_FAMILIES: readonly Family[] = [
  'normal',
  'repeated',
  'clustered',
  'diagonal',
  'identity',
  'large',
  'small',
];

/** One family, or a list that the members of a batch go round. */
export type Families = Family | readonly Family[];

export function familyOf(families: Families, member: number): Family {
  return typeof families === 'string' ? families : families[member % families.length];
}

function draw(
  families: Families,
  shape: readonly number[],
  dtype: FloatType,
  seed: number,
  symmetric: boolean,
): Floats {
  const [m, n] = shape.slice(-2);
  const length = shape.reduce((product, size) => product * size, 1);
  const data = new (dtype === 'float32' ? Float32Array : Float64Array)(length);
  const uniform = seededUniform(seed);
  for (let member = 0, start = 0; start < length; member++, start += m * n) {
    data.set(PATTERNS[familyOf(families, member)]({ m, n, dtype, symmetric, uniform }).data, start);
    for (let i = 0; symmetric && i < n; i++) {
      for (let j = 0; j < i; j++) data[start + j * n + i] = data[start + i * n + j];
    }
  }
  return { data, shape: [...shape] };
}

/** `shape` is [..., m, n]. */
export function generalMatrices(
  families: Families,
  shape: readonly number[],
  dtype: FloatType,
  seed = 1,
): Floats {
  return draw(families, shape, dtype, seed, false);
}

/** Exactly symmetric, and as a rule indefinite. `shape` is [..., n, n]. */
export function symmetricMatrices(
  families: Families,
  shape: readonly number[],
  dtype: FloatType,
  seed = 1,
): Floats {
  return draw(families, shape, dtype, seed, true);
}
