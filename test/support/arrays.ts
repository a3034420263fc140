// Small n-dimensional arrays of numbers, as the oracle of the tensor methods, and their comparison.
import { expect } from 'vitest';

import { fromFloat16 } from '../../lib/host/float16.js';
import type { Device, Dtype, Shape, Tensor } from '../../lib/index.js';
import { countOf } from './elements.js';

export interface Plain {
  readonly shape: Shape;
  readonly values: number[];
}

export const EPSILON = { float16: 2 ** -10, float32: 2 ** -23, float64: 2 ** -52, int32: 0 };

/** The array whose element at each position is `valueAt(position, flatIndex)`. */
export function tabulate(shape: Shape, valueAt: (at: number[], index: number) => number): Plain {
  const at = shape.map(() => 0);
  const values: number[] = [];
  for (let count = countOf(shape); values.length < count;) {
    values.push(valueAt(at, values.length));
    for (let axis = at.length - 1; axis >= 0 && ++at[axis] === shape[axis]; axis--) at[axis] = 0;
  }
  return { shape, values };
}

/** The element at a position, to which the array broadcasts. */
export function element({ shape, values }: Plain, at: readonly number[]): number {
  const skipped = at.length - shape.length;
  return values[shape.reduce((index, size, axis) => index * size + (at[skipped + axis] % size), 0)];
}

/** Odd multiples of 1/64 within ±4, which every float type holds exactly. */
export function sample(shape: Shape, seed = 1): Plain {
  let state = seed * 7919;
  return tabulate(shape, () => (((state = (state * 48271) % 2147483647) % 256) * 2 - 255) / 64);
}

export function vector(...values: number[]): Plain {
  return { shape: [values.length], values };
}

export function put(device: Device, { shape, values }: Plain, dtype: Dtype): Promise<Tensor> {
  const data = dtype === 'int32' ? Int32Array.from(values) : Float64Array.from(values);
  return device.upload({ data, shape }, { dtype });
}

/** As `put`, but `by` elements past an aligned address. */
export async function putShifted(
  device: Device,
  { shape, values }: Plain,
  dtype: Dtype,
  by: number,
): Promise<Tensor> {
  const padded = [...new Array<number>(by).fill(NaN), ...values, NaN];
  const whole = await put(device, { shape: [padded.length], values: padded }, dtype);
  return whole.slice(by, -1).reshape(shape);
}

export function valuesOf(tensor: Tensor): number[] {
  const values = Array.from(tensor.readSync().data);
  return tensor.dtype === 'float16' ? values.map(fromFloat16) : values;
}

/** Each element must be within `epsilons` of its type, relative to its size plus `floor`. */
export function expectClose(tensor: Tensor, expected: Plain, epsilons = 0, floor = 0): void {
  expect(tensor.shape).toEqual(expected.shape);
  const values = valuesOf(tensor);
  const wrong = expected.values.findIndex((value, index) => {
    const allowed = epsilons * EPSILON[tensor.dtype] * (Math.abs(value) + floor);
    if (!Number.isFinite(value)) return !Object.is(values[index], value);
    return !(Math.abs(values[index] - value) <= allowed);
  });
  expect(wrong, `${values[wrong]} for ${expected.values[wrong]} in [${tensor.shape}]`).toBe(-1);
}

export function expectRefusal(call: () => unknown, code: string, message: RegExp): void {
  expect(call).toThrow(expect.objectContaining({ code, message: expect.stringMatching(message) }));
}
