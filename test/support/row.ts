// What a row of the table of operations says about its function.
import type { Dtype, HostArray, QuantizedArray } from '../../lib/index.js';
import type { FloatArray, FloatType } from './oracle.js';

/** What every operation is tested for, unless its row says that it lacks it. */
export type Feature =
  /** An awaited function of the row's name, and its Sync twin. */
  | 'function'
  /** A tensor method of that name, which a graph can record. */
  | 'method'
  /** Tensors as operands, and running on a GPU. */
  | 'tensors'
  | 'ring'
  | 'deviceList'
  /** Host data that is larger than the device's memory. */
  | 'streaming'
  | 'explain'
  /** The option `route`. */
  | 'route';

/** The leading axes, and one more number from which a row makes its other sizes. */
export type Size = readonly [batch: number[], n: number];

export interface Recipe {
  batch: number[];
  n: number;
  dtype: FloatType;
  /** Chooses options and further sizes. With 0, every operand has the whole batch. */
  variant: number;
  /** Chooses the elements, and nothing else. */
  seed: number;
}

export interface Sample {
  /** Each may also be a tensor. The first has the whole batch, and is a method's `this`. */
  operands: Record<string, HostArray>;
  /** Each may also be uploaded as `Weights`. */
  weights?: Record<string, HostArray | QuantizedArray>;
  /** Every other argument and option. */
  settings?: Record<string, unknown>;
  /** A function of one result returns it bare, and one of several returns an object. */
  results: Record<string, { shape: number[]; dtype: Dtype | 'bytes' }>;
  /** The `info` that the operands earn; zeros by default. */
  info?: Int32Array;
}

export type Floats = { data: FloatArray; shape: number[] };

export interface Row<Own extends Sample = Sample> {
  /** The exported name. */
  name: string;
  /** Tells apart the rows of one function. */
  title?: string;
  lacks?: Feature[];
  dtypes: readonly FloatType[];
  /** A spread over the routes that devices choose by themselves. The last has the longest batch. */
  sizes: readonly Size[];
  sample(recipe: Recipe): Own;
  /** Orders a sample's operands, weights and settings, and a call's options, as arguments. */
  arrange(values: Record<string, unknown>): unknown[];
  /** Throws if a result is wrong. Shapes, types and `info` have been checked, and none is empty. */
  judge(sample: Own, results: Record<string, HostArray>): void;
  /** The options of `explain`, beside the first operand's `shape` and `dtype`. */
  describe?(sample: Own): object;
  /** The operand that may also be the first result's `out`. */
  inPlace?: string;
  /** Host results may overlap the operands, which are read first. */
  hostOverlap?: boolean;
  /** The results that `out` has no place for. */
  placeless?: string[];
  /** With option `n`, the first operand may be a bare typed array. */
  square?: boolean;
  /** n cannot be 0, as it is a size of weights. */
  positive?: boolean;
  /** How a member fails: with this as its first element, its `info` is 1 and a rejection has `code`. */
  failure?: { element: number; code: string };
}

/** Infers the type of the sample that the judge gets. */
export function row<Own extends Sample>(description: Row<Own>): Row {
  return description;
}

/** For operations on square matrices. */
export const SQUARE_SIZES: readonly Size[] = [
  [[], 1],
  [[5], 8],
  [[2, 3], 33],
  [[3], 100],
  [[1], 520],
  [[9000], 12],
];

/** For operations on tokens, where n sets the width of the result. */
export const TOKEN_SIZES: readonly Size[] = [
  [[], 21],
  [[2, 3], 53],
  [[70], 64],
  [[600], 7],
];

export function dtypeOf({ data }: { data: ArrayBufferView }): Dtype | 'bytes' {
  if (data instanceof Float32Array) return 'float32';
  if (data instanceof Float64Array) return 'float64';
  if (data instanceof Int32Array) return 'int32';
  return data instanceof Uint16Array ? 'float16' : 'bytes';
}
