// The seeded families of positive definite test matrices, and their generator on the host.
//
// A recipe is plain data, which bench/native/generate.cu follows too, with its own random numbers.
import { epsilon, type FloatArray, type FloatType } from './oracle.js';

export type Pattern =
  | 'covariance' // XXᵀ/n, X normal n × n.
  | 'lowRank' // YYᵀ/r, Y normal n × r, r = min(n/8, 64).
  | 'spectrum' // Eigenvalues from 1 down to 1/parameter, in a dense orthogonal basis.
  | 'kernel' // Gaussian, of length scale `parameter`, on points uniform in the unit cube.
  | 'sortedKernel' // The same on rising points of the unit interval.
  | 'diagonal'
  | 'tridiagonal'
  | 'equicorrelated' // Ones on the diagonal, `parameter` elsewhere.
  | 'arrow'; // The identity, with `parameter` along the rest of its last row and column.

/** scale · D (pattern + noise · I) D, where D is a random diagonal that spans `decades`. */
export interface Recipe {
  pattern: Pattern;
  parameter: number;
  noise: number;
  scale: number;
  decades: number;
}

function recipe(pattern: Pattern, rest: Partial<Recipe> = {}): Recipe {
  return { pattern, parameter: 0, noise: 0, scale: 1, decades: 0, ...rest };
}

const covariance = recipe('covariance', { noise: 0.01 });

/** The families that the accuracy contract names. */
export const contractFamilies = {
  covariance,
  'covariance*1e-20': { ...covariance, scale: 1e-20 },
  'covariance*1e6': { ...covariance, scale: 1e6 },
  'covariance*1e20': { ...covariance, scale: 1e20 },
  graded: { ...covariance, decades: 12 },
  'kernel+1e-1': recipe('kernel', { parameter: 0.3, noise: 1e-1 }),
  'kernel+1e-3': recipe('kernel', { parameter: 0.3, noise: 1e-3 }),
  'kernel+1e-4': recipe('kernel', { parameter: 0.3, noise: 1e-4 }),
  spectrum: recipe('spectrum', { parameter: 1e5 }),
  lowRank: recipe('lowRank', { noise: 1e-4 }),
  diagonal: recipe('diagonal'),
  tridiagonal: recipe('tridiagonal'),
} satisfies Record<string, Recipe>;

/** Families aimed at the shortcuts that a fast factorisation is tempted by. */
export function hardFamilies(dtype: FloatType): Record<string, Recipe> {
  const single = dtype === 'float32';
  return {
    // Neighbouring rows are nearly equal, so solves by a diagonal block's inverse lose digits.
    sortedKernel: recipe('sortedKernel', { parameter: 0.1, noise: 1e-4 }),
    // All the terms of a sum have one sign, so a bias in rounding adds up.
    'equicorrelated 0.5': recipe('equicorrelated', { parameter: 0.5 }),
    'equicorrelated 0.99': recipe('equicorrelated', { parameter: 0.99 }),
    nearOverflow: { ...covariance, scale: single ? 1e37 : 1e306 },
    denormal: { ...covariance, scale: single ? 1e-39 : 1e-309 },
  };
}

/** Families of order n with sums of many equal or tiny terms, whose roundings all go one way. */
export function longSumFamilies(dtype: FloatType, n: number): Record<string, Recipe> {
  const arrow = (squared: number): Recipe =>
    recipe('arrow', { parameter: Math.sqrt(squared), noise: 2 ** -10 });
  const almostRounding = 0.49 * epsilon[dtype];
  return {
    randomEffects: recipe('equicorrelated', { parameter: 0.5 / n, noise: 0.01 }),
    nearlyCentring: recipe('equicorrelated', { parameter: -0.99 / n }),
    nearlyOnes: recipe('equicorrelated', {
      parameter: 1,
      noise: dtype === 'float32' ? 5e-3 : 1e-11,
    }),
    // Runs of so many terms come to just under half a rounding.
    ...Object.fromEntries(
      [1, 16, 64, 256].map((run) => [`arrow/${run}`, arrow(almostRounding / run)]),
    ),
    // All terms come to most of the corner.
    'arrow 0.55': arrow(0.55 / n),
    'arrow 0.9': arrow(0.9 / n),
  };
}

export function allFamilies(dtype: FloatType): Record<string, Recipe> {
  return { ...contractFamilies, ...hardFamilies(dtype) };
}

/** Numbers uniform in (0, 1): a counter, scrambled. */
export function seededUniform(seed: number): () => number {
  const scramble = (word: number): number => {
    let x = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
    x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
    return (x ^ (x >>> 16)) >>> 0;
  };
  let counter = scramble(seed);
  return () => (scramble((counter = (counter + 0x9e3779b9) | 0)) + 0.5) / 2 ** 32;
}

/** A standard normal number, by Box and Muller. */
export function normalFrom(uniform: () => number): number {
  return Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
}

type Entry = (i: number, j: number) => number;

/** XXᵀ for the n × rank matrix X of the given entries. */
function gram(n: number, rank: number, entry: Entry): Entry {
  const x = new Float64Array(n * rank).map((_, at) => entry(Math.floor(at / rank), at % rank));
  return (i, j) => {
    let sum = 0;
    for (let p = i * rank, q = j * rank, end = p + rank; p < end; p++, q++) sum += x[p] * x[q];
    return sum;
  };
}

function shuffled(n: number, uniform: () => number): number[] {
  const keys = Array.from({ length: n }, uniform);
  return keys.map((_, i) => i).sort((i, j) => keys[i] - keys[j]);
}

/** Gives entry (i, j) for j ≤ i, each asked for once. */
function drawPattern({ pattern, parameter }: Recipe, n: number, uniform: () => number): Entry {
  const normal = (): number => normalFrom(uniform);
  const gaussian = (squared: number): number => Math.exp(-squared / (2 * parameter ** 2));
  switch (pattern) {
    case 'covariance':
    case 'lowRank': {
      const rank = pattern === 'covariance' ? n : Math.max(1, Math.min(n >> 3, 64));
      return gram(n, rank, () => normal() / Math.sqrt(rank));
    }
    case 'spectrum': {
      // The basis is the DCT-IV, which is orthogonal at every n, with its rows shuffled.
      const rows = shuffled(n, uniform);
      const weights = shuffled(n, uniform).map((rank) =>
        Math.sqrt((2 / n) * parameter ** (-rank / Math.max(n - 1, 1))),
      );
      const step = Math.PI / (4 * n);
      return gram(n, n, (i, k) => weights[k] * Math.cos(step * (2 * rows[i] + 1) * (2 * k + 1)));
    }
    case 'kernel': {
      const [x, y, z] = [0, 1, 2].map(() => new Float64Array(n).map(uniform));
      return (i, j) => gaussian((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2);
    }
    case 'sortedKernel': {
      const x = Float64Array.from({ length: n }, uniform).sort();
      return (i, j) => gaussian((x[i] - x[j]) ** 2);
    }
    case 'diagonal':
      return (i, j) => (i === j ? 0.5 + uniform() : 0);
    case 'tridiagonal':
      return (i, j) => (i === j ? 2 + uniform() : i === j + 1 ? -uniform() : 0);
    case 'equicorrelated':
      return (i, j) => (i === j ? 1 : parameter);
    case 'arrow':
      return (i, j) => (i === j ? 1 : i === n - 1 ? parameter : 0);
  }
}

/** A batch of exactly symmetric matrices, [batch][n][n]. */
export function generate(
  family: Recipe,
  batch: number,
  n: number,
  dtype: FloatType = 'float32',
  seed = 1,
): FloatArray {
  const data = new (dtype === 'float32' ? Float32Array : Float64Array)(batch * n * n);
  const uniform = seededUniform(seed);
  const grades = new Float64Array(n);
  for (let start = 0; start < data.length; start += n * n) {
    const entry = drawPattern(family, n, uniform);
    for (let i = 0; i < n; i++) {
      const exponent = family.decades * (uniform() - 0.5);
      grades[i] = exponent === 0 ? 1 : 10 ** exponent;
      for (let j = 0; j <= i; j++) {
        const value = (entry(i, j) + (i === j ? family.noise : 0)) * grades[i] * grades[j];
        data[start + i * n + j] = data[start + j * n + i] = value * family.scale;
      }
    }
  }
  return data;
}
