// Weights quantised by ggml and its dequantiser's values, from the folder BATCHLIN_TEST_DATA.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';

import { dequantize, quantize } from '../../lib/index.js';
import { openGguf, type GgufFile } from '../../lib/io/index.js';
import { decodeBlocks, halfValue } from '../support/blocks.js';
import { firstDifference, relativeSquaredError } from '../support/weight-samples.js';

interface Manifest {
  file: string;
  data_offset: number;
  metadata: Record<string, unknown>;
  split: { parts: { file: string }[] };
  tensors: {
    name: string;
    type: string;
    shape_row_major: number[];
    offset: number;
    bytes: number;
    npy: string;
    quantisation_nmse: number;
  }[];
}

const root = process.env.BATCHLIN_TEST_DATA;

function load(folder: string, name: string): Buffer {
  return readFileSync(join(root!, folder, name));
}

/** A version 1 file of little-endian float32. */
function loadNpy(folder: string, name: string): Float32Array {
  const bytes = load(folder, name);
  return new Float32Array(Uint8Array.from(bytes.subarray(10 + bytes.readUInt16LE(8))).buffer);
}

describe.skipIf(!root).each(['gguf', 'gguf-more'])("ggml's vectors in %s", (folder) => {
  let manifest: Manifest;
  let file: GgufFile;
  beforeAll(async () => {
    manifest = JSON.parse(load(folder, 'manifest.json').toString()) as Manifest;
    file = await openGguf(join(root!, folder, manifest.file));
  });
  afterAll(() => file.close());

  it('lists the metadata and the tensors', () => {
    for (const [key, value] of Object.entries(manifest.metadata)) {
      const expected = key.endsWith('int64') ? BigInt(value as number) : value;
      expect(file.metadata[key], key).toEqual(expected);
    }
    expect(file.tensors).toEqual(
      manifest.tensors.map(({ name, type, shape_row_major: shape, offset, bytes }) => ({
        name,
        type,
        shape,
        offset: manifest.data_offset + offset,
        byteLength: bytes,
      })),
    );
  });

  it('gives the bits of every tensor, as does the oracle', async () => {
    for (const { name, npy, shape_row_major } of manifest.tensors) {
      const tensor = await file.read(name);
      expect(tensor.shape).toEqual(shape_row_major);
      const results =
        'bytes' in tensor
          ? [(await dequantize(tensor)).data, decodeBlocks(tensor)]
          : [tensor.dtype === 'float16' ? Array.from(tensor.data, halfValue) : tensor.data];
      for (const values of results)
        expect(firstDifference(values, loadNpy(folder, npy)), name).toBe(-1);
    }
  });

  it.runIf(folder === 'gguf-more')('reads the same from the parts of a split model', async () => {
    const split = await openGguf(join(root!, folder, manifest.split.parts[0].file));
    onTestFinished(() => split.close());
    expect(split.tensors.map(({ name }) => name)).toEqual(file.tensors.map(({ name }) => name));
    for (const { name } of file.tensors)
      expect(await split.read(name)).toEqual(await file.read(name));
  });

  it.runIf(folder === 'gguf').each(['Q4_K', 'Q8_0'] as const)(
    "writes %s within 1.2 times ggml's error",
    async (type) => {
      const ggml = manifest.tensors.find((tensor) => tensor.type === type)!.quantisation_nmse;
      for (const name of ['f32.weight.npy', 'f16.weight.npy']) {
        const weights = loadNpy(folder, name);
        const { data } = await dequantize(await quantize(weights, type));
        expect(relativeSquaredError(data, weights)).toBeLessThan(1.2 * ggml);
      }
    },
  );
});
