// quantize and dequantize, against an oracle of the block formats.
import { describe, expect, it } from 'vitest';

import { dequantize, dequantizeSync, openDevice, quantize, quantizeSync } from '../../lib/index.js';
import { nativeCall } from '../../lib/runtime/operations.js';
import { decodeBlocks, layouts, quantizedTypes } from '../support/blocks.js';
import { resizable } from '../support/samples.js';
import {
  firstDifference,
  heavyTailed,
  randomBytes,
  relativeSquaredError,
} from '../support/weight-samples.js';

/** ggml's relative squared error on `heavyTailed` weights, without an importance matrix. */
const GGML_ERROR = { Q4_K: 7.2e-3, Q8_0: 5.8e-5 };
const WRITABLE = ['Q4_K', 'Q8_0'] as const;

function refusal(code: string, text: string): object {
  return { code, message: expect.stringContaining(text) };
}

describe('dequantize', () => {
  it.each(quantizedTypes)('gives the exact bits of any %s blocks, at any address', async (type) => {
    const { weights, bytes, factors } = layouts[type];
    const shape = [3, 67, 3 * weights];
    const q = { type, shape, bytes: randomBytes(603 * bytes + 1, 1).subarray(1) };
    // Factors of 0, -0, the least subnormal and infinity.
    [0, 0x8000, 0x8001, 0x7c00].forEach((bits, block) => {
      const view = new DataView(q.bytes.buffer, 1 + block * bytes, bytes);
      for (const at of factors) view.setUint16(at, bits, true);
    });
    const expected = decodeBlocks(q);
    for (const result of [await dequantize(q), dequantizeSync(q)]) {
      expect(result.shape).toEqual(shape);
      expect(firstDifference(result.data, expected)).toBe(-1);
    }
  });

  const sound = { type: 'Q8_0', shape: [2, 32], bytes: new Uint8Array(68) };
  it.each([
    [{ ...sound, type: 'IQ3_S' }, 'ERR_DTYPE', "'IQ3_S'"],
    [{ ...sound, type: 'toString' }, 'ERR_DTYPE', "'toString'"],
    [{ ...sound, shape: [4, 16] }, 'ERR_SHAPE', 'multiple of 32'],
    [{ ...sound, shape: [] }, 'ERR_SHAPE', 'multiple of 32'],
    [{ ...sound, shape: [3, 32] }, 'ERR_SHAPE', '102 bytes'],
    [{ ...sound, bytes: new Int8Array(68) }, 'ERR_DTYPE', 'a Uint8Array'],
    [new Float32Array(32), 'ERR_DTYPE', 'a quantised array'],
  ])('refuses an unsound array (%#)', async (q, code, text) => {
    await expect(dequantize(q as never)).rejects.toMatchObject(refusal(code, text));
  });
});

describe.each(WRITABLE)('quantize to %s', (type) => {
  const errorOf = (data: Float32Array): number =>
    relativeSquaredError(decodeBlocks(quantizeSync(data, type)), data);
  const a = { data: heavyTailed(4, 512, 2), shape: [2, 2, 512] };

  it.each([1, 1e-2, 1e5])("stays within 1.2 times ggml's error at scale %d", (scale) => {
    const data = heavyTailed(128, 768, 1).map((value) => value * scale);
    expect(errorOf(data)).toBeLessThan(1.2 * GGML_ERROR[type]);
  });

  it.each<[string, (at: number) => number]>([
    ['a positive constant', () => 0.37],
    ['a negative constant', () => -0.37],
    ['positive weights', (at) => 1 + a.data[at]],
    ['negative weights', (at) => -1 + a.data[at]],
    ['one spike', (at) => (at === 77 ? 100 : 0)],
    ['weights that need subnormal factors', (at) => Math.sin(at) * 1e-5],
    ['the ends of its range', (at) => (at % 2 ? -63 : type === 'Q4_K' ? 882 : 127) * 65504],
  ])('keeps %s', (_, weight) => {
    const data = new Float32Array(512).map((_, at) => weight(at));
    expect(errorOf(data)).toBeLessThan(GGML_ERROR[type]);
  });

  it.each([0, 1e-12, 1e-30, 1e-44])('brings weights of %d back as zeros', (size) => {
    const data = new Float32Array(256).map((_, at) => size * Math.sin(at));
    expect(decodeBlocks(quantizeSync(data, type)).every((w) => w === 0)).toBe(true);
  });

  it.each([NaN, Infinity, -Infinity, 6e7, -9e6])('refuses %d before any write', async (value) => {
    const data = new Float32Array(512 * 512).fill(value, 300 * 512 + 7);
    const out = new Uint8Array((data.length / layouts[type].weights) * layouts[type].bytes).fill(9);
    await expect(quantize({ data, shape: [512, 512] }, type, { out })).rejects.toMatchObject(
      refusal('ERR_DTYPE', 'row 300, column 7'),
    );
    expect(out.every((byte) => byte === 9)).toBe(true);
  });

  it('gives the same bytes for every form of input', async () => {
    const expected = quantizeSync(a, type);
    expect(expected.shape).toEqual(a.shape);
    const growable = new Float32Array(resizable(a.data.byteLength));
    growable.set(a.data);
    const reversed = { data: a.data.toReversed(), stride: [-1024, -512, -1], offset: 2047 };
    for (const form of [a, { data: Float64Array.from(a.data) }, { data: growable }, reversed]) {
      expect(await quantize({ ...form, shape: a.shape }, type)).toEqual(expected);
    }
  });

  it('writes to out, and so does dequantize', async () => {
    const q = quantizeSync(a, type);
    const values = decodeBlocks(q);
    for (const buffer of [(bytes: number) => new ArrayBuffer(bytes), resizable]) {
      const bytes = new Uint8Array(buffer(q.bytes.length));
      for (const out of [bytes, { ...q, bytes }]) {
        bytes.fill(255);
        expect((await quantize(a, type, { out })).bytes).toBe(bytes);
        expect(firstDifference(bytes, q.bytes)).toBe(-1);
      }
      const out = new Float32Array(buffer(values.byteLength));
      expect((await dequantize({ ...q, bytes }, { out })).data).toBe(out);
      expect(firstDifference(out, values)).toBe(-1);
    }
  });
});

describe('the calls', () => {
  const data = new Float32Array(256);
  const q = { type: 'Q8_0' as const, shape: [256], bytes: new Uint8Array(data.buffer, 0, 272) };

  it.each<[() => Promise<unknown>, string, string]>([
    [() => quantize(data, 'Q6_K' as never), 'ERR_DTYPE', "'Q6_K'"],
    [() => quantize(data.subarray(32), 'Q4_K'), 'ERR_SHAPE', 'multiple of 256'],
    [() => quantize(new Int32Array(32), 'Q8_0'), 'ERR_DTYPE', 'int32'],
    [() => quantize(data, 'Q4_K', { out: new Uint8Array(143) }), 'ERR_SHAPE', '144 bytes'],
    [() => quantize(data, 'Q4_K', { out: q }), 'ERR_DTYPE', 'out.type'],
    [() => quantize(data, 'Q8_0', { out: q }), 'ERR_OPTION', 'disjoint'],
    [() => quantize(data, 'Q8_0', { device: 'cuda' as never }), 'ERR_OPTION', "'cuda'"],
    [() => dequantize(q, { out: data }), 'ERR_OPTION', 'disjoint'],
    [() => dequantize(q, { out: new Float64Array(256) }), 'ERR_DTYPE', 'float32'],
    [() => dequantize(q, { upper: true } as never), 'ERR_OPTION', "'upper'"],
  ])('refuse bad arguments (%#)', async (call, code, text) => {
    await expect(call()).rejects.toMatchObject(refusal(code, text));
  });

  it('have their extents checked again by the binding', async () => {
    const { native } = (await openDevice('cpu')).queue;
    const convert = (rows: number, k: number, bytes: Uint8Array) => () =>
      nativeCall(['convertBlocks', [false, [0, rows, k, false]]], [data], [bytes])(native, true);
    expect(convert(1, 256, new Uint8Array(143))).toThrow('144 bytes');
    expect(convert(2, 256, new Uint8Array(288))).toThrow('2048 bytes');
    expect(convert(2, 128, new Uint8Array(0))).toThrow("format's block");
    expect(convert(2 ** 40, 2 ** 40, new Uint8Array(0))).toThrow('2^53');
    expect(convert(1, 256, q.bytes.subarray(0, 144))).toThrow('disjoint');
  });

  it('report progress on a turning event loop, and stop on an abort', async () => {
    const large = new Float32Array(2 ** 25);
    const fractions: number[] = [];
    await quantize(large, 'Q4_K', { onProgress: (fraction) => fractions.push(fraction) });
    expect(fractions.length).toBeGreaterThan(1);
    expect(fractions).toEqual(fractions.toSorted((x, y) => x - y));
    expect(fractions.at(-1)).toBe(1);

    const controller = new AbortController();
    const { signal } = controller;
    const onProgress = (): void => controller.abort('enough');
    await expect(quantize(large, 'Q4_K', { signal, onProgress })).rejects.toBe('enough');
    await expect(dequantize(q, { signal })).rejects.toBe('enough');
  });
});
