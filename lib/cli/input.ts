// Opens an input file: a .npy file to be read a range at a time, and any other kind whole.
import { stat } from 'node:fs/promises';
import type { Labels } from '../io/csv-labels.js';
import { readMatrix, type FileDtype } from '../io/index.js';
import { openNpy } from '../io/npy.js';
import { isNpy } from '../io/npy-header.js';
import { withSource } from '../io/source.js';
import { elementsOf, type Shape } from '../shape.js';
import type { FloatType } from './arguments.js';

export type Floats = Float32Array | Float64Array;

export interface Input {
  readonly name: string;
  readonly shape: Shape;
  readonly dtype: FileDtype;
  readonly labels?: Labels;
  /** Items of shape `item`, from `begin` to before `end`, in new memory. */
  read(begin: number, end: number, item: Shape, dtype: FloatType): Promise<Floats>;
  close(): Promise<void>;
}

/** A look into a pipe would use up its first bytes. */
async function isNpyFile(path: string): Promise<boolean> {
  const status = await stat(path).catch(() => undefined);
  return !!status?.isFile() && withSource(path, ({ head }) => Promise.resolve(isNpy(head)));
}

/** Text is parsed as `textType`, and can be read as no other. */
export async function openInput(name: string, textType: FloatType): Promise<Input> {
  if (await isNpyFile(name)) {
    const file = await openNpy(name);
    return {
      name,
      shape: file.shape,
      dtype: file.dtype,
      read: async (begin, end, item, dtype) =>
        (await file.read(begin, end - begin, dtype, item.length)).data,
      close: () => file.close(),
    };
  }
  const { data, ...described } = await readMatrix(name, { dtype: textType });
  return {
    name,
    ...described,
    read: (begin, end, item) =>
      Promise.resolve(data.slice(begin * elementsOf(item), end * elementsOf(item))),
    close: () => Promise.resolve(),
  };
}
