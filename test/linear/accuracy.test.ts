// Products with quantised weights against float64, for every format on every route.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';

import { linear, openDevice } from '../../lib/index.js';
import { packingOf } from '../../lib/ops/linear/weights-packing.js';
import type { QuantizedArray, QuantizedType } from '../../lib/quantised/formats.js';
import { decodeBlocks, layouts, quantizedTypes, randomBlocks } from '../support/blocks.js';
import { describeDevices, type DeviceId } from '../support/devices.js';
import { LinearLab, type LinearCase } from '../support/linear-lab.js';
import { randomArray } from '../support/linear-oracle.js';

const ROW_COUNTS = [1, 2, 7, 8, 9, 16, 17, 65, 130];

function plain(m: number, k: number): LinearCase {
  return { name: `m=${m}`, x: randomArray([m, k], m) };
}

/** Hopper reads such x where it lies, and so does cuBLASLt if it is whole tiles. */
function halves(m: number, k: number): LinearCase {
  return { name: `m=${m} float16`, x: randomArray([m, k], m, 'float16') };
}

function scaled(m: number, k: number): LinearCase[] {
  const scales: Record<string, (row: number, column: number) => number> = {
    '1e5': () => 1e5,
    '1e-20': () => 1e-20,
    'rows 1e-18 to 1e18': (row) => 10 ** (((row * 5) % 7) * 6 - 18),
    'one-hot': (row, column) => Number(column === (row * 83 + 5) % k),
    // Where its weight is zero, the rest must have kept their digits.
    'an outlier': (row, column) => (column === (row * 83 + 5) % k ? 3e4 : 1),
    'zero rows': (row) => row % 2,
  };
  return Object.entries(scales).map(([name, scale]) => ({
    name: `m=${m} ${name}`,
    x: randomArray([m, k], 2, 'float32', scale),
  }));
}

function fused(m: number, n: number, k: number): LinearCase[] {
  const [x, halfX] = [randomArray([m, k], 3), randomArray([m, k], 3, 'float16')];
  const gate = randomArray([m, k], 4, 'float32', (_, column) => (column % 97 ? 4 : 200));
  const halfGate = randomArray([m, k], 4, 'float16', () => 4);
  const [residual, halfResidual] = [randomArray([m, n], 5), randomArray([m, n], 5, 'float16')];
  const allHalves = { x: halfX, gate: halfGate, residual: halfResidual };
  const cases: LinearCase[] = [
    { name: 'float16', x: halfX },
    { name: 'silu', x, gate, residual },
    { name: 'gelu', x, gate, activation: 'gelu' },
    { name: 'float16 x, float32 gate', x: halfX, gate },
    { name: 'float16 gate and residual', ...allHalves, x },
    { name: 'in place', x, residual, inPlace: true },
    { name: 'bias', x: halfX, residual: randomArray([n], 6) },
    { name: 'column residual', x, residual: randomArray([m, 1], 6) },
    { name: 'misaligned', x, gate, residual, misaligned: true },
    { name: 'misaligned float16 in place', ...allHalves, misaligned: true, inPlace: true },
  ];
  return cases.map((each) => ({ ...each, name: `m=${m} ${each.name}` }));
}

interface Manifest {
  file: string;
  data_offset: number;
  tensors: {
    type: QuantizedType;
    shape_row_major: number[];
    offset: number;
    bytes: number;
    npy: string;
  }[];
}

/** The quantised tensors of the test data, each as one matrix, with ggml's values. */
function tensorsIn(folder: string): [QuantizedArray, Float32Array][] {
  const read = (name: string): Uint8Array => readFileSync(join(folder, name));
  const manifest = JSON.parse(new TextDecoder().decode(read('manifest.json'))) as Manifest;
  const file = read(manifest.file).subarray(manifest.data_offset);
  return manifest.tensors
    .filter(({ type }) => type in layouts)
    .map(({ type, shape_row_major: sizes, offset, bytes, npy }) => {
      const [elements, k] = [sizes.reduce((a, b) => a * b), sizes[sizes.length - 1]];
      const values = new Float32Array(new Uint8Array(read(npy).subarray(-4 * elements)).buffer);
      const shape = [elements / k, k];
      return [{ type, shape, bytes: file.subarray(offset, offset + bytes) }, values];
    });
}

function ggmlTensors(root: string): [QuantizedArray, Float32Array][] {
  return ['gguf', 'gguf-more'].flatMap((name) => tensorsIn(join(root, name)));
}

async function expectNoFault(id: DeviceId, body: (lab: LinearLab) => Promise<void>): Promise<void> {
  const lab = new LinearLab(await openDevice(id));
  await body(lab);
  if (lab.report) expect.fail(lab.report);
}

const folder = process.env.BATCHLIN_TEST_DATA;

test.skipIf(!folder)("the tests' dequantiser gives ggml's values", () => {
  const tensors = ggmlTensors(folder ?? '');
  expect(new Set(tensors.map(([{ type }]) => type))).toEqual(new Set(quantizedTypes));
  for (const [blocks, values] of tensors) expect(decodeBlocks(blocks)).toEqual(values);
});

describeDevices('linear with quantised weights', (id) => {
  for (const type of quantizedTypes) {
    const block = layouts[type].weights;
    const middling = block === 32 ? 704 : 768;

    test(`${type}: sizes`, () =>
      expectNoFault(id, async (lab) => {
        for (const [n, k] of [
          [1, block],
          [37, block],
          [131, middling],
          [19, 4352 + block],
        ]) {
          const cases = [...ROW_COUNTS.map((m) => plain(m, k)), halves(19, k)];
          await lab.run(randomBlocks(type, [n, k], n), cases);
        }
        await lab.run(randomBlocks(type, [2101, 256]), [plain(1, 256), plain(17, 256)]);
      }));

    test(`${type}: activations of any scale`, () =>
      expectNoFault(id, (lab) =>
        lab.run(
          randomBlocks(type, [53, middling]),
          [1, 7, 65].flatMap((m) => scaled(m, middling)),
        ),
      ));
  }

  test.skipIf(id === 'cpu')('one row of x, with more strips than a card has places', () =>
    expectNoFault(id, (lab) => lab.run(randomBlocks('Q4_K', [6501, 2304]), [plain(1, 2304)])),
  );

  // These meet the weights only in the sums, so a few formats stand for all.
  for (const type of ['Q4_K', 'Q6_K', 'Q8_0', 'Q5_0', 'TQ2_0', 'Q4_0'] as const) {
    const middling = layouts[type].weights === 32 ? 704 : 768;
    test(`${type}: float16, gates, residuals and views`, () =>
      expectNoFault(id, (lab) =>
        lab.run(
          randomBlocks(type, [53, middling]),
          [1, 19].flatMap((m) => fused(m, 53, middling)),
        ),
      ));
  }

  test.skipIf(id === 'cpu')('more tiles than multiprocessors, in several bands of tokens', () =>
    expectNoFault(id, (lab) => lab.run(randomBlocks('Q4_K', [300, 768]), [halves(1152, 768)])),
  );

  test.skipIf(!folder)("ggml's tensors, with their edge cases", () =>
    expectNoFault(id, async (lab) => {
      for (const [blocks, values] of ggmlTensors(folder ?? '')) {
        const [n, k] = blocks.shape;
        const bytes = blocks.bytes.subarray(0, (blocks.bytes.length / n) * (n - 1));
        const shorter = { ...blocks, shape: [n - 1, k], bytes };
        // Some last rows have the least factors beside the greatest, past the range that a GPU
        // keeps: x must then meet the great ones. MXFP4's reaches 3e38, and its products overflow.
        const last = values.subarray(-k).map(Math.abs);
        const [least, most] = [Math.min(...last.filter(Boolean)), Math.max(...last)];
        const dense = ROW_COUNTS.map((m) => plain(m, k));
        await lab.run(most > 1e30 ? shorter : blocks, dense);
        await lab.run(most > 2 ** 32 * least ? shorter : blocks, scaled(17, k));
      }
    }),
  );

  test.for([1, 3, 40])(
    'a NaN or an infinity in one of %i rows spoils all of it, and no other',
    async (m) => {
      const [n, k] = [21, 768];
      for (const type of ['Q4_K', 'Q3_K', 'IQ4_NL'] as const) {
        for (const stray of [NaN, -Infinity]) {
          const x = randomArray([m, k], 1);
          x.data[k - 300] = stray;
          const { data } = await linear(x, randomBlocks(type, [n, k]), { device: id });
          expect(Array.from(data, Number.isFinite)).toEqual(Array.from(data, (_, at) => at >= n));
        }
      }
    },
  );

  test('resident weights take at most 1.2 times their GGUF bytes, and give them back', async () => {
    const device = await openDevice(id);
    const live = (): Promise<number> => device.synchronize().then(() => device.memory().live);
    const excess: string[] = [];
    for (const type of quantizedTypes) {
      for (const k of layouts[type].weights === 32 ? [704, 4096] : [4096]) {
        const blocks = randomBlocks(type, [1024, k]);
        const before = await live();
        const weights = await device.uploadWeights(blocks);
        const packed = packingOf(device, type, [1, 1024, k]).bytes;
        const ratio = packed / blocks.bytes.length;
        if (!(ratio > 0.9 && ratio <= 1.2)) excess.push(`${type} 1024x${k}: ${ratio.toFixed(3)}`);
        // A GPU's pool rounds any block up, by less than an eighth.
        const taken = (await live()) - before;
        expect(taken).toBeGreaterThanOrEqual(packed);
        expect(taken).toBeLessThan(1.125 * packed);
        weights.dispose();
        expect(await live()).toBe(before);
      }
    }
    expect(excess).toEqual([]);
  });
});
