// Opens an input file: a plain .npy file to be read a range at a time, and any other kind whole.
import { stat } from 'node:fs/promises';
import type { Labels } from '../io/csv-labels.js';
import { ARRAY_TYPES, type FileDtype } from '../io/dense.js';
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
