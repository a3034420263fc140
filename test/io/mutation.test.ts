// Good files with a few bytes changed: each is read as a sound array, or refused by name.
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';

import { BatchlinError } from '../../lib/errors.js';
import { readMatrix } from '../../lib/io/index.js';
import { dictionary, encode, npy, scratch } from '../support/files.js';
import { holds } from '../support/property.js';
import { muteWarnings } from '../support/warnings.js';
import { zipOf } from '../support/zip.js';

muteWarnings();
const { save } = scratch('');

const SIX = [1, 2, 3, 4, 5, 6];
const BANNER = '%%MatrixMarket matrix';
const SAMPLES = {
  '.npy 1.0': npy(dictionary('<f8', [2, 3]), encode('<f8', SIX)),
  '.npy 3.0': npy(dictionary('>i8', [1, 2, 3], true), encode('>i8', SIX), 3),
  '.npy of booleans': npy(dictionary('|b1', [2, 3]), Buffer.of(0, 1, 1, 0, 0, 1)),
  'Matrix Market skew-symmetric': Buffer.from(
    `${BANNER} array real skew-symmetric\n3 3\n0.1-100\n2\n4.75\n`,
  ),
  'Matrix Market array': Buffer.from(`${BANNER} array real general\n2 2\n1.25\n-2e3\n3.5\n4.75\n`),
  'Matrix Market coordinate': Buffer.from(
    `${BANNER} coordinate real symmetric\n% note\n3 3 3\n1 1 4.5\n3 1 -1e-2\n2 3 7.125\n`,
  ),
};

/** Bytes that mean something to a parser get further than arbitrary ones. */
const byte = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from("0129 \n\r-+.e,:()[{}'%L<>")));

describe.each(Object.entries(SAMPLES))('%s', (name, sample) => {
  it('survives mutation', async () => {
    const edit = fc.record({
      at: fc.noBias(fc.nat(sample.length - 1)),
      removed: fc.nat(1),
      added: fc.array(byte, { maxLength: 1 }),
    });
    const outcomes = new Set<string>();
    const edits = fc.array(edit, { minLength: 1, maxLength: 3 });
    const property = fc.asyncProperty(edits, async (changes) => {
      const bytes = [...sample];
      for (const { at, removed, added } of changes) bytes.splice(at, removed, ...added);
      const path = save(Buffer.from(bytes));
      const result = await readMatrix(path).catch((error: unknown) => {
        if (error instanceof BatchlinError) return error;
        throw error;
      });
      outcomes.add(result instanceof BatchlinError ? 'refused' : 'read');
      if (result instanceof BatchlinError) {
        expect(result.code).toMatch(/^ERR_(FORMAT|DTYPE)$/);
        expect(result.message).toContain(path);
      } else {
        expect(result.data.length).toBe(result.shape.reduce((product, size) => product * size, 1));
      }
    });
    await holds(250, property);
    expect([...outcomes].sort()).toEqual(['read', 'refused']);
  });

  it('is refused wherever it is cut off', async () => {
    // Text that is cut inside its last number is still a whole file.
    const end = name.startsWith('.npy') ? sample.length : sample.length - '4.75\n'.length - 1;
    for (let length = 0; length < end; length++) {
      const reading = readMatrix(save(sample.subarray(0, length)));
      await expect(reading, `${length} bytes`).rejects.toMatchObject({ code: 'ERR_FORMAT' });
    }
  });
});

const ARRAY = SAMPLES['.npy 1.0'];

describe.each<[string, Buffer]>([
  ['.npy.gz', gzipSync(ARRAY)],
  ['.csv.gz', gzipSync('1.0,2,3\n4,5,6\n')],
  ['.mtx.gz', gzipSync(`${BANNER} array real general\n2 3\n1\n4\n2\n5\n3\n6\n`)],
  ['a stored .npz', await zipOf({ 'a.npy': ARRAY }, false)],
  ['a deflated .npz', await zipOf({ 'a.npy': ARRAY })],
])('%s', (_, sample) => {
  it('gives its own numbers or an error, whichever byte is changed', async () => {
    const outcomes = new Set<string>();
    const edit = fc.tuple(fc.noBias(fc.nat(sample.length - 1)), fc.integer({ min: 1, max: 255 }));
    const property = fc.asyncProperty(edit, async ([at, flip]) => {
      const bytes = Buffer.from(sample);
      bytes[at] ^= flip;
      const result = await readMatrix(at % 2 === 0 ? bytes : save(bytes)).catch((error) => error);
      outcomes.add(result instanceof BatchlinError ? 'refused' : 'read');
      if (result instanceof BatchlinError) expect(result.code).toBe('ERR_FORMAT');
      else expect(result).toMatchObject({ data: Float64Array.from(SIX), shape: [2, 3] });
    });
    await holds(300, property);
    expect(outcomes.size).toBe(2);
  });

  it('is refused wherever it is cut off', async () => {
    for (let length = 0; length < sample.length; length++) {
      const reading = readMatrix(sample.subarray(0, length));
      await expect(reading, `${length} bytes`).rejects.toMatchObject({ code: 'ERR_FORMAT' });
    }
  });
});
