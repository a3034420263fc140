// Seeded operands of segmentSum and segmentGram, and a judge of their results in float64.
import type { HostArray } from '../../lib/index.js';
import { seededUniform } from '../support/families.js';
import { epsilon, type FloatType } from '../support/oracle.js';
import { sides } from '../support/solve-oracle.js';

export interface Recipe {
  method: 'segmentSum' | 'segmentGram';
  lengths: number[];
  width: number;
  /** The width of `other`. */
  other?: number;
  weights?: boolean;
  indices?: boolean;
}

export interface Problem {
  method: Recipe['method'];
  x: HostArray;
  offsets: HostArray<Int32Array>;
  options: { other?: HostArray; weights?: HostArray; indices?: HostArray };
}

/** Before the first group and after the last. */
const SPARE_ROWS = 3;
const INDEXED_ROWS = 37;

export function problemOf(recipe: Recipe, dtype: FloatType): Problem {
  const { method, lengths, width } = recipe;
  let end = SPARE_ROWS;
  const offsets = Int32Array.from([0, ...lengths], (length) => (end += length));
  const rows = end + SPARE_ROWS;
  const options: Problem['options'] = {};
  if (recipe.other) options.other = sides([rows, recipe.other], dtype, 2);
  if (recipe.weights) options.weights = sides([rows], dtype, 3);
  if (recipe.indices) {
    const uniform = seededUniform(4);
    const data = new Int32Array(rows).map(() => Math.floor((2 * uniform() - 1) * INDEXED_ROWS));
    options.indices = { data, shape: [rows] };
  }
  const x = sides([recipe.indices ? INDEXED_ROWS : rows, width], dtype, 1);
  return { method, x, offsets: { data: offsets, shape: [offsets.length] }, options };
}

export function nameOf({ method, lengths, ...rest }: Recipe): string {
  return `${method} of ${lengths.length} groups, ${JSON.stringify(rest)}`;
}

/** The compensated sums of one group's terms, and the sums of their magnitudes. */
function sumsOf({ method, x, options }: Problem, begin: number, end: number): Float64Array[] {
  const { other, weights, indices } = options;
  const right = other ?? (method === 'segmentGram' ? x : undefined);
  const [d, e] = [x.shape[1], right?.shape[1] ?? 1];
  const [sums, lost, magnitudes] = [0, 1, 2].map(() => new Float64Array(d * e));
  for (let at = begin; at < end; at++) {
    const row = indices ? (indices.data[at] + x.shape[0]) % x.shape[0] : at;
    const [factors, start] = right ? [right.data, (other ? at : row) * e] : [[1], 0];
    for (let i = 0, to = 0; i < d; i++) {
      const left = x.data[row * d + i] * (weights?.data[at] ?? 1);
      for (let j = 0; j < e; j++, to++) {
        const term = left * factors[start + j];
        const next = sums[to] + term;
        const taken = next - sums[to];
        lost[to] += sums[to] - (next - taken) + (term - taken);
        sums[to] = next;
        magnitudes[to] += Math.abs(term);
      }
    }
  }
  return [sums.map((sum, at) => (Number.isFinite(sum) ? sum + lost[at] : sum)), magnitudes];
}

/** The first element that breaks matmul's bound, IEEE's rules, or the symmetry of a square. */
export function faultOf(problem: Problem, { data, shape }: HostArray): string | undefined {
  const { data: offsets } = problem.offsets;
  const unit = epsilon[data instanceof Float32Array ? 'float32' : 'float64'];
  const side = problem.method === 'segmentGram' && !problem.options.other ? shape[1] : 0;
  for (let group = 0; group + 1 < offsets.length; group++) {
    const [sums, magnitudes] = sumsOf(problem, offsets[group], offsets[group + 1]);
    const bound = Math.max(16, Math.sqrt(offsets[group + 1] - offsets[group])) * unit;
    const own = data.subarray(group * sums.length, (group + 1) * sums.length);
    const at = sums.findIndex((sum, i) => {
      if (side && !Object.is(own[i], own[(i % side) * side + Math.floor(i / side)])) return true;
      if (!Number.isFinite(sum)) return !Object.is(own[i], sum);
      return !(Math.abs(own[i] - sum) <= bound * magnitudes[i]);
    });
    if (at >= 0) return `element ${at} of group ${group} is ${own[at]}, for ${sums[at]}`;
  }
  return undefined;
}

/** On both sides of a run and of a chain, and beyond the shortest piece of any device. */
const UNEVEN = [0, 1, 15, 16, 17, 0, 0, 513, 3, 2600, 512, 33, 0];
const SHORT = [2, 0, 19, 1];

/** They reach each tile, whole and in part, each team of lanes, and each kind of right operand. */
export const RECIPES: Recipe[] = [
  ...[1, 3, 8, 13, 16].map((width): Recipe => ({ method: 'segmentGram', lengths: UNEVEN, width })),
  { method: 'segmentGram', lengths: UNEVEN, width: 32, indices: true },
  { method: 'segmentGram', lengths: UNEVEN, width: 7, weights: true },
  { method: 'segmentGram', lengths: SHORT, width: 14, weights: true, indices: true },
  { method: 'segmentGram', lengths: SHORT, width: 23, weights: true },
  { method: 'segmentGram', lengths: [0, 700, 5], width: 41, weights: true, indices: true },
  { method: 'segmentGram', lengths: SHORT, width: 132 },
  { method: 'segmentGram', lengths: UNEVEN, width: 5, other: 2, indices: true },
  { method: 'segmentGram', lengths: SHORT, width: 4, other: 16, weights: true },
  { method: 'segmentGram', lengths: [3, 600], width: 36, other: 3, weights: true, indices: true },
  { method: 'segmentGram', lengths: SHORT, width: 35, other: 130 },
  { method: 'segmentGram', lengths: SHORT, width: 1, other: 20 },
  { method: 'segmentGram', lengths: UNEVEN, width: 12, other: 1, weights: true, indices: true },
  ...[1, 6, 32].map((width): Recipe => ({ method: 'segmentSum', lengths: UNEVEN, width })),
  { method: 'segmentSum', lengths: [9000, 0, 7], width: 1, weights: true },
  { method: 'segmentSum', lengths: [1, 300, 0], width: 260, weights: true, indices: true },
  { method: 'segmentSum', lengths: SHORT, width: 67 },
  { method: 'segmentSum', lengths: Array.from({ length: 300 }, (_, g) => g % 3), width: 2 },
];
