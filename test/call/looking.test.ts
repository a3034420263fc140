// Host data as nested arrays, and as text.
import ndarray from 'ndarray';
import { describe, expect, it } from 'vitest';

import { format, openDevice, toArray, type HostArray } from '../../lib/index.js';
import { expectRefusal } from '../support/arrays.js';
import { countOf } from '../support/elements.js';

function counting(...shape: number[]): HostArray {
  return { data: new Int32Array(countOf(shape)).map((_, at) => at), shape };
}

describe('toArray', () => {
  it('nests an array for each axis', () => {
    expect(toArray(counting(2, 1, 2))).toEqual([[[0, 1]], [[2, 3]]]);
    expect(toArray(counting())).toBe(0);
    expect(toArray(counting(2, 0, 5))).toEqual([[], []]);
    expect(toArray(Float32Array.of(0.5, NaN))).toEqual([0.5, NaN]);
  });

  it('follows strides, and decodes float16', () => {
    const view = ndarray(Float64Array.of(1, 2, 3, 4), [2, 2]).transpose(1, 0);
    expect(toArray<number[][]>(view).flat()).toEqual([1, 3, 2, 4]);
    const data = Uint16Array.of(0x3c00, 0xc100);
    expect(toArray({ data, shape: [2], dtype: 'float16' })).toEqual([1, -2.5]);
  });

  it('refuses a tensor, a hole, and what would fill the heap', async () => {
    using tensor = (await openDevice('cpu')).zeros([1]);
    expectRefusal(() => toArray(tensor as never), 'ERR_DTYPE', /await tensor.toArray\(\)/);
    expectRefusal(() => toArray([[1, 'x']] as never), 'ERR_DTYPE', /\[0, 1\]/);
    const repeated = { data: [1], shape: [2 ** 20, 2 ** 20], stride: [0, 0] };
    expectRefusal(() => toArray(repeated), 'ERR_OUT_OF_MEMORY', /too large/);
  });
});

describe('format', () => {
  it('aligns decimal points', () => {
    const text = format(
      [
        [1.5, -20],
        [NaN, 1 / 3],
      ],
      { digits: 3 },
    );
    expect(text).toBe('[[  1.5  , -20    ],\n [NaN    ,   0.333]]');
  });

  it.each([
    [0.1, '0.1'],
    [Math.fround(0.1), '0.1'],
    [-0, '-0'],
    [2 ** 31, '2147483648'],
    [1234567.5, '1.23457e+6'],
    [1e30, '1e+30'],
    [-2.5e-7, '-2.5e-7'],
    [Number.MAX_VALUE, '1.79769e+308'],
    [-Infinity, '-Infinity'],
  ])('writes %d as %s', (value, text) => {
    expect(format({ data: [value], shape: [] })).toBe(text);
  });

  it('parts matrices by a blank line', () => {
    expect(format(counting(2, 2, 1))).toBe('[[[0],\n  [1]],\n\n [[2],\n  [3]]]');
    expect(format(counting(2, 0))).toBe('[[],\n []]');
  });

  it('elides long axes, and reads only what it shows', () => {
    expect(format(counting(10))).toBe('[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]');
    expect(format(counting(11))).toBe('[ 0,  1,  2, ...,  8,  9, 10]');
    expect(format(counting(11), { edge: 5 })).toBe(format(counting(11), { edge: Infinity }));
    expect(format(counting(12, 20), { edge: 1 })).toBe(
      '[[  0, ...,  19],\n ...,\n [220, ..., 239]]',
    );
    const repeated = { data: [7], shape: [2 ** 20, 2 ** 20], stride: [0, 0] };
    expect(format(repeated).split('\n')).toHaveLength(7);
    expectRefusal(() => format(repeated, { edge: Infinity }), 'ERR_SHAPE', /at most/);
  });

  it('refuses a tensor and bad options', async () => {
    using tensor = (await openDevice('cpu')).zeros([1]);
    expectRefusal(() => format(tensor as never), 'ERR_DTYPE', /await tensor.read\(\)/);
    expectRefusal(() => format([1], { digits: 0 }), 'ERR_OPTION', /digits/);
    expectRefusal(() => format([1], { edge: 1.5 }), 'ERR_OPTION', /edge/);
  });
});
