// Opens an input file: a plain .npy file to be read a range at a time, and any other kind whole.
import { stat } from 'node:fs/promises';
import type { Labels } from '../io/csv-labels.js';
import { allocate, ARRAY_TYPES, type FileDtype } from '../io/dense.js';
import { openNpy } from '../io/npy.js';
import { isNpy } from '../io/npy-header.js';
import { readFile } from '../io/read.js';
import type { Axis, Reading, ReadOptions } from '../io/reading.js';
import { withSource } from '../io/source.js';
import { elementsOf, type Shape } from '../shape.js';
import type { FloatType } from './arguments.js';

export type Floats = Float32Array | Float64Array;

export interface Input {
  readonly name: string;
  readonly shape: Shape;
  readonly dtype: FileDtype;
  readonly labels?: Labels;
  /** The options of reading that the file has no use for. */
  readonly unused: readonly (keyof ReadOptions)[];
  /** Whether an axis has been put in another order than the file's. */
  readonly reordered?: boolean;
  /** Items of shape `item`, from `begin` to before `end`, in new memory. */
  read(begin: number, end: number, item: Shape, dtype: FloatType): Promise<Floats>;
  close(): Promise<void>;
}

/** A look into a pipe would use up its first bytes. */
async function isNpyFile(path: string): Promise<boolean> {
  const status = await stat(path).catch(() => undefined);
  return !!status?.isFile() && withSource(path, ({ head }) => Promise.resolve(isNpy(head)));
}

export async function openInput(name: string, reading: Reading): Promise<Input> {
  if (await isNpyFile(name)) {
    const file = await openNpy(name);
    return {
      name,
      shape: file.shape,
      dtype: file.dtype,
      unused: Object.keys(reading.options) as (keyof ReadOptions)[],
      read: async (begin, end, item, dtype) =>
        (await file.read(begin, end - begin, dtype, item.length)).data,
      close: () => file.close(),
    };
  }
  const { array, unused } = await readFile(name, reading);
  const { data, ...described } = array;
  return {
    name,
    ...described,
    unused,
    read(begin, end, item, dtype) {
      const part = data.subarray(begin * elementsOf(item), end * elementsOf(item));
      const copy = new ARRAY_TYPES[dtype](part.length);
      copy.set(part);
      return Promise.resolve(copy);
    },
    close: () => Promise.resolve(),
  };
}

/** A table whose row or column i is the one that `input` has at `order[i]`. */
export function reorder(input: Input, axis: Axis, order: number[]): Input {
  const step = axis === 'rows' ? input.shape[1] : 1;
  const labels = order.map((at) => input.labels?.[axis]?.[at] ?? '');
  return {
    ...input,
    labels: { ...input.labels, [axis]: labels },
    reordered: true,
    async read(...range) {
      const data = await input.read(...range);
      for (let start = 0; start < data.length; start += order.length * step) {
        const old = data.slice(start, start + order.length * step);
        for (let at = 0; at < old.length; at++) {
          data[start + at] = old[order[Math.floor(at / step)] * step + (at % step)];
        }
      }
      return data;
    },
  };
}

/** Matrices with a column of ones in front of those of `input`. */
export function withIntercept(input: Input): Input {
  const n = input.shape[input.shape.length - 1];
  const columns = input.labels?.columns;
  return {
    ...input,
    shape: [...input.shape.slice(0, -1), n + 1],
    labels: input.labels && { ...input.labels, columns: columns && ['intercept', ...columns] },
    async read(begin, end, [m], dtype) {
      const data = await input.read(begin, end, [m, n], dtype);
      const wider = allocate(input, [(end - begin) * m, n + 1], dtype).data as Floats;
      for (let [from, to] = [0, 0]; to < wider.length;) {
        wider[to++] = 1;
        for (let j = 0; j < n; j++) wider[to++] = data[from++];
      }
      return wider;
    },
  };
}
