// openGguf: what it makes of sound, huge, foreign, truncated and corrupt files.
import { mkdirSync, mkdtempSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { afterAll, describe, expect, it, onTestFinished, vi } from 'vitest';

import { openGguf, readMatrix, type GgufFile } from '../../lib/io/index.js';
import { layouts, quantizedTypes } from '../support/blocks.js';
import { bytesOf } from '../support/elements.js';
import { expectRejection } from '../support/files.js';
import { ggufBytes, list, text, u32, u64 } from '../support/gguf-writer.js';
import type { Entry, TensorSpec } from '../support/gguf-writer.js';
import { holds } from '../support/property.js';
import { firstDifference, randomBytes } from '../support/weight-samples.js';

const folder = mkdtempSync(join(tmpdir(), 'batchlin-gguf-'));
afterAll(() => rmSync(folder, { recursive: true }));

let files = 0;
function save(content: string | Buffer): string {
  const path = join(folder, `${files++}.gguf`);
  writeFileSync(path, content);
  return path;
}

async function opened(path: string | URL): Promise<GgufFile> {
  const file = await openGguf(path);
  onTestFinished(() => file.close());
  return file;
}

const [UINT32, STRING, ARRAY, UINT64] = [4, 8, 9, 10];
const ENTRIES: Entry[] = [
  ['name', STRING, text('é')],
  ['big', UINT64, u64(2n ** 60n)],
  ['version', UINT32, u32(7)],
  ['nested', ARRAY, list(ARRAY, [list(STRING, [text('a'), text('bc')]), list(UINT32, [])])],
];
const EIGHT = Float32Array.of(1, 2, 3, 4, 5, 6, 7, 8);
const FLOATS = { name: 'f', typeId: 0, shape: [2, 4], data: EIGHT };
const BLOCKY = { name: 'q', typeId: 12, shape: [2, 256], data: randomBytes(288, 1) };
const SOUND = ggufBytes([BLOCKY, FLOATS], ENTRIES);

function patched(at: number, bytes: Buffer): Buffer {
  const copy = Buffer.from(SOUND);
  bytes.copy(copy, at);
  return copy;
}

describe('openGguf', () => {
  it("gives the file's own metadata and lists its tensors", async () => {
    const { metadata, tensors } = await opened(pathToFileURL(save(SOUND)));
    expect(metadata).toEqual({ name: 'é', big: 2n ** 60n, version: 7, nested: [['a', 'bc'], []] });
    expect(tensors).toEqual([
      { name: 'q', type: 'Q4_K', shape: [2, 256], offset: SOUND.length - 320, byteLength: 288 },
      { name: 'f', type: 'F32', shape: [2, 4], offset: SOUND.length - 32, byteLength: 32 },
    ]);
  });

  it.each(quantizedTypes)('reads %s blocks as they are, at any alignment', async (type) => {
    const { id: typeId, weights, bytes } = layouts[type];
    const tensor = { name: 'w', typeId, shape: [3, 2, weights], data: randomBytes(6 * bytes, 2) };
    const content = ggufBytes([FLOATS, tensor], [['general.alignment', UINT32, u32(256)]], 256);
    const file = await opened(save(content));
    expect(await file.read('w')).toEqual({ type, shape: tensor.shape, bytes: tensor.data });
  });

  it.each([
    [0, 'float32', Float32Array.of(1.5, -2)],
    [1, 'float16', Uint16Array.of(0x3c00, 0x8001)],
    [26, 'int32', Int32Array.of(7, -(2 ** 31))],
    [28, 'float64', Float64Array.of(0.1, 1e300)],
    [0, 'float32', new Float32Array(0)],
  ])('reads type %d as %s', async (typeId, dtype, data) => {
    const shape = [data.length, 1];
    const file = await opened(save(ggufBytes([{ name: 't', typeId, shape, data }])));
    expect(await file.read('t')).toEqual({ data, shape, dtype });
  });

  it('widens BF16 to float32', async () => {
    const values = new Float32Array(300_001).map((_, at) => ((at % 255) - 127) / 4);
    const data = new Uint16Array(values.buffer).filter((_, at) => at % 2 === 1);
    const file = await opened(save(ggufBytes([{ name: 't', typeId: 30, shape: [300_001], data }])));
    const tensor = await file.read('t');
    expect('data' in tensor && firstDifference(tensor.data, values)).toBe(-1);
  });

  it.each([
    [16, 'IQ2_XXS', 132],
    [21, 'IQ3_S', 220],
    [40, 'NVFP4', 288],
    [99, 'type 99', undefined],
  ])('lists type %d, but refuses to read it', async (typeId, type, byteLength) => {
    const file = await opened(save(ggufBytes([{ ...BLOCKY, typeId }, FLOATS])));
    expect(file.tensors[0]).toMatchObject({ type, shape: [2, 256], byteLength });
    await expectRejection(file.read('q'), 'ERR_DTYPE', `received ${type}`);
    expect(await file.read('f')).toMatchObject({ data: FLOATS.data });
  });

  it('decodes every type of value', async () => {
    const ones = (bytes: number): Buffer => Buffer.alloc(bytes, 255);
    const cases: [type: number, bytes: Buffer, value: unknown][] = [
      [0, ones(1), 255],
      [1, ones(1), -1],
      [2, ones(2), 65535],
      [3, ones(2), -1],
      [4, ones(4), 2 ** 32 - 1],
      [5, ones(4), -1],
      [6, bytesOf(Float32Array.of(1.5)), 1.5],
      [7, Buffer.of(1), true],
      [10, ones(8), 2n ** 64n - 1n],
      [11, ones(8), -1n],
      [12, bytesOf(Float64Array.of(0.1)), 0.1],
    ];
    const entries = cases.map(([type, bytes]): Entry => [`t${type}`, type, bytes]);
    const { metadata } = await opened(save(ggufBytes([], entries)));
    expect(Object.values(metadata)).toEqual(cases.map(([, , value]) => value));
  });

  it('keeps a U+FEFF that starts a string', async () => {
    const tokens = ['\ufeff', '', '\ufeffusing', 'using', '\ufeff\ufeff'];
    const entries: Entry[] = [
      ['\ufefftokens', ARRAY, list(STRING, tokens.map(text))],
      ['tokens', STRING, text('\ufeff')],
    ];
    const file = await opened(save(ggufBytes([{ ...FLOATS, name: '\ufefff' }, FLOATS], entries)));
    expect(file.metadata).toEqual({ '\ufefftokens': tokens, tokens: '\ufeff' });
    expect(file.tensors.map(({ name }) => name)).toEqual(['\ufefff', 'f']);
  });

  it.each([4, 8, 24, 40])('takes an alignment of %i', async (alignment) => {
    const entries: Entry[] = [['general.alignment', UINT32, u32(alignment)]];
    const file = await opened(save(ggufBytes([FLOATS, BLOCKY], entries, alignment)));
    expect(await file.read('q')).toMatchObject({ bytes: BLOCKY.data });
  });

  it('lets the event loop turn all through a large vocabulary', async () => {
    const tokens = Array.from({ length: 250_000 }, (_, at) => `▁token${at}`);
    const path = save(ggufBytes([FLOATS], [['tokens', ARRAY, list(STRING, tokens.map(text))]]));
    const decoding = vi.spyOn(Buffer.prototype, 'toString');
    onTestFinished(() => decoding.mockRestore());
    let [longestRun, going] = [0, true];
    const turn = (): void => {
      longestRun = Math.max(longestRun, decoding.mock.calls.length);
      decoding.mockClear();
      if (going) setImmediate(turn);
    };
    turn();
    const { metadata } = await opened(path).finally(() => (going = false));
    turn();
    expect(longestRun).toBeGreaterThan(100);
    expect(longestRun).toBeLessThan(tokens.length / 4);
    expect(String(metadata.tokens) === String(tokens)).toBe(true);
  });

  it('finds a tensor without looking through the others', async () => {
    const file = await opened(save(SOUND));
    Object.assign(file, { tensors: [] });
    expect(await file.read('f')).toMatchObject({ data: FLOATS.data });
  });

  it('keeps the strings of a header of several megabytes whole', async () => {
    const long = 'x'.repeat(2_100_000);
    const entries: Entry[] = [
      ['one', STRING, text(long)],
      ['many', ARRAY, list(STRING, [text('a'), text(long), text(long + long)])],
    ];
    const file = await opened(save(ggufBytes([FLOATS], entries)));
    expect(file.metadata.one === long).toBe(true);
    const lengths = (file.metadata.many as string[]).map(({ length }) => length);
    expect(lengths).toEqual([1, 2_100_000, 4_200_000]);
    expect(await file.read('f')).toMatchObject({ data: FLOATS.data });
  });

  it('reads a tensor that lies past 4 GiB, and not the one before it', async () => {
    const offset = 5 * 2 ** 30;
    const hole = { name: 'hole', typeId: 0, shape: [5, 2 ** 28], data: new Uint8Array(0) };
    const header = ggufBytes([hole, { ...FLOATS, offset }]).subarray(0, -32);
    const path = save(header);
    const writer = await open(path, 'r+');
    await writer.write(bytesOf(FLOATS.data), 0, 32, header.length + offset);
    await writer.close();
    const before = process.memoryUsage.rss();
    expect(await (await opened(path)).read('f')).toMatchObject({ data: FLOATS.data });
    expect(process.memoryUsage.rss() - before).toBeLessThan(2 ** 28);
  });

  it('takes a path that looks like a URL as a path', async () => {
    const fetch = vi.spyOn(globalThis, 'fetch').mockRejectedValue(new Error('fetched'));
    const home = process.cwd();
    process.chdir(folder);
    onTestFinished(() => {
      process.chdir(home);
      fetch.mockRestore();
    });
    const address = 'https://models.invalid/a.gguf';
    await expectRejection(openGguf(address), 'ERR_IO', 'ENOENT');
    await expectRejection(openGguf(new URL(address)), 'ERR_IO', 'file');
    mkdirSync('https:/models.invalid', { recursive: true });
    writeFileSync(address, SOUND);
    expect((await opened(address)).tensors).toHaveLength(2);
    expect(fetch).not.toHaveBeenCalled();
  });

  it('finishes the reads under way when it is closed, and takes no more', async () => {
    const data = new Float32Array(5 * 2 ** 20).fill(3);
    const file = await opened(save(ggufBytes([{ ...FLOATS, shape: [data.length], data }])));
    const [tensor] = await Promise.all([file.read('f'), file.close()]);
    expect('data' in tensor && firstDifference(tensor.data, data)).toBe(-1);
    await expectRejection(file.read('f'), 'ERR_DISPOSED', 'closed');
  });

  it('refuses a wrong path or name, and a file that shrinks', async () => {
    await expectRejection(openGguf(3 as never), 'ERR_OPTION', 'path');
    await expectRejection(openGguf(folder), 'ERR_IO', 'not a regular file');
    const path = save(SOUND);
    await expectRejection(readMatrix(path), 'ERR_FORMAT', 'openGguf');
    const file = await opened(path);
    await expectRejection(file.read('nope'), 'ERR_OPTION', "'nope'");
    truncateSync(path, SOUND.length - 1);
    await expectRejection(file.read('f'), 'ERR_FORMAT', 'truncated since');
  });
});

describe('a faulty GGUF file', () => {
  const withEntry = (...entry: Entry): Buffer => ggufBytes([FLOATS], [ENTRIES[0], entry]);
  const withTensor = (change: Partial<TensorSpec>): Buffer =>
    ggufBytes([FLOATS, { ...BLOCKY, ...change }]);

  it.each<[string, string | Buffer]>([
    ['is empty', ''],
    ['is not a GGUF file', 'hello there'],
    ['gzip', gzipSync(SOUND)],
    ['Git LFS', 'version https://git-lfs.github.com/spec/v1\n'],
    ['HTML', '\n<!DOCTYPE html><title>Sign in</title>'],
    ['safetensors', text('{"a":{}}')],
    ['before GGUF', patched(0, Buffer.from('tjgg'))],
    ['version 1', patched(4, u32(1))],
    ['big-endian', patched(4, u32(3).reverse())],
    ['claims 9000000 tensors', patched(8, u64(9e6))],
    ['claims 18446744073709551615 metadata entries', patched(16, u64(2n ** 64n - 1n))],
    ['claims 9999 bytes of text in metadata entry 1', patched(24, u64(9999))],
    ["claims 999999 elements in the metadata 'a'", withEntry('a', ARRAY, list(STRING, [], 999999))],
    ['unknown value type 13', withEntry('a', 13, u32(0))],
    ["key 'name' twice", withEntry(...ENTRIES[0])],
    ['not a multiple of 8', withEntry('general.alignment', UINT32, u32(12))],
    ['not a multiple of 8', withEntry('general.alignment', UINT32, u32(0))],
    ['4194304 array elements', withEntry('a', ARRAY, list(0, [Buffer.alloc(5e6)], 5e6))],
    ['past the limit of 524288', Buffer.concat([patched(8, u64(6e5))], 15e6)],
    ["tensor 'f' twice", withTensor({ name: 'f' })],
    ['no multiple of 256', withTensor({ shape: [4, 128] })],
    ["tensor 'q' needs", withTensor({ shape: [2 ** 32, 2 ** 32] })],
    ["tensor 'q' needs", withTensor({ typeId: 13, shape: [100, 256] })],
    ['no multiple of 32', withTensor({ offset: 8 })],
    ["overlaps 'f'", withTensor({ offset: 0 })],
  ])('is named: %s', async (words, content) => {
    await expectRejection(openGguf(save(content)), 'ERR_FORMAT', words);
  });

  it('is called truncated wherever it is cut', async () => {
    const path = save(SOUND);
    for (let length = SOUND.length - 1; length > 0; length--) {
      truncateSync(path, length);
      await expectRejection(openGguf(path), 'ERR_FORMAT', 'truncated');
    }
  });

  it('is refused or read within its bounds, whatever is changed in its header', async () => {
    const byte = fc.oneof(fc.constantFrom(0, 1, 8, 9, 255), fc.nat(255));
    const edit = fc.tuple(fc.nat(SOUND.length - 321), byte);
    const edits = fc.array(edit, { minLength: 1, maxLength: 3 });
    const outcomes = new Set<string>();
    const path = save('');
    const property = fc.asyncProperty(edits, async (changes) => {
      const content = Buffer.from(SOUND);
      for (const [at, value] of changes) content[at] = value;
      writeFileSync(path, content);
      const file = await openGguf(path).catch((error: unknown) => {
        expect(error).toMatchObject({ code: 'ERR_FORMAT', message: expect.stringContaining(path) });
      });
      outcomes.add(file ? 'read' : 'refused');
      if (!file) return;
      for (const { name, type, offset, byteLength } of file.tensors) {
        if (byteLength === undefined || type === 'BF16') continue;
        const tensor = await file.read(name);
        const bytes = bytesOf('bytes' in tensor ? tensor.bytes : tensor.data);
        expect(bytes.equals(content.subarray(offset, offset + byteLength))).toBe(true);
      }
      await file.close();
    });
    await holds(1000, property);
    expect(outcomes.size).toBe(2);
  });
});
