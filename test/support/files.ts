// What the tests of file formats share: a scratch folder, and .npy files made byte by byte.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect } from 'vitest';

/** A folder that lasts for one test file, and a way to put a new file in it. */
export function scratch(extension: string): {
  folder: string;
  save: (content: string | Uint8Array) => string;
} {
  const folder = mkdtempSync(join(tmpdir(), 'batchlin-io-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  let files = 0;
  const save = (content: string | Uint8Array): string => {
    const path = join(folder, `${files++}${extension}`);
    writeFileSync(path, content);
    return path;
  };
  return { folder, save };
}

export async function expectRejection(
  call: Promise<unknown>,
  code: string,
  text: string,
): Promise<void> {
  await expect(call).rejects.toMatchObject({ code, message: expect.stringContaining(text) });
}

export function dictionary(descr: string, shape: readonly number[], fortran = false): string {
  const tuple = shape.map((size) => `${size},`).join(' ');
  return `{'descr': '${descr}', 'fortran_order': ${fortran ? 'True' : 'False'}, 'shape': (${tuple})}`;
}

export function npy(header: string, data: Uint8Array = Buffer.alloc(0), version = 1): Buffer {
  const length = Buffer.alloc(version === 1 ? 2 : 4);
  length.writeUInt16LE(header.length + 1);
  const magic = Buffer.from([0x93, ...Buffer.from('NUMPY'), version, 0]);
  return Buffer.concat([magic, length, Buffer.from(`${header}\n`), data]);
}

/** The bytes of values under a descr such as '>i2'. float16 takes its bits. */
export function encode(descr: string, values: readonly (number | bigint)[]): Buffer {
  const size = Number(descr[2]);
  const bytes = Buffer.alloc(size * values.length);
  values.forEach((value, at) => {
    const element = bytes.subarray(at * size, (at + 1) * size);
    if (descr.endsWith('f8')) element.writeDoubleLE(Number(value));
    else if (descr.endsWith('f4')) element.writeFloatLE(Number(value));
    else element.set(element.map((_, byte) => Number((BigInt(value) >> BigInt(8 * byte)) & 255n)));
    if (descr[0] === '>') element.reverse();
  });
  return bytes;
}
