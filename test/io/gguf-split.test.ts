// openGguf on models in several files.
import { mkdtempSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, it } from 'vitest';

import { openGguf } from '../../lib/io/index.js';
import { expectRejection, scratch } from '../support/files.js';
import { ggufBytes, text, u32, type Entry } from '../support/gguf-writer.js';

const { folder } = scratch('.gguf');
const [UINT32, STRING] = [4, 8];

/** Part `index`, from 0, with one tensor. */
function part(index: number, { count = 3, tensors = 3, name = `t${index}` } = {}): Buffer {
  const split = { 'split.no': index, 'split.count': count, 'split.tensors.count': tensors };
  const entries = Object.entries(split).map(([key, value]): Entry => [key, UINT32, u32(value)]);
  if (index === 0) entries.push(['general.name', STRING, text('whole')]);
  const data = Float32Array.of(index, 7);
  return ggufBytes([{ name, typeId: 0, shape: [2], data }], entries);
}

/** Gives the paths of all three parts, written or not. */
function save(...parts: (Buffer | undefined)[]): string[] {
  const own = mkdtempSync(join(folder, 'model-'));
  const paths = [1, 2, 3].map((number) => join(own, `m $&-0000${number}-of-00003.gguf`));
  parts.forEach((bytes, at) => bytes && writeFileSync(paths[at], bytes));
  return paths;
}

describe('a split model', () => {
  it('opens as one from its first part', async () => {
    const file = await openGguf(pathToFileURL(save(part(0), part(1), part(2))[0]));
    expect(file.metadata['general.name']).toBe('whole');
    expect(file.tensors).toMatchObject([1, 2, 3].map((at) => ({ name: `t${at - 1}`, part: at })));
    expect(await file.read('t2')).toMatchObject({ data: Float32Array.of(2, 7) });
    await file.close();
    await expectRejection(file.read('t1'), 'ERR_DISPOSED', 'closed');
  });

  it('names the first part to whoever opens a later one', async () => {
    const [first, second] = save(part(0), part(1), part(2));
    const advice = `is part 2 of 3 of a split model: open the first part, ${first},`;
    await expectRejection(openGguf(second), 'ERR_FORMAT', advice);
  });

  it('says so if the first part has lost its name, unless it is the only one', async () => {
    const path = join(folder, 'renamed.gguf');
    writeFileSync(path, part(0));
    await expectRejection(openGguf(path), 'ERR_FORMAT', 'must end in -00001-of-00003.gguf');
    for (const count of [0, 1]) {
      writeFileSync(path, part(0, { count }));
      const file = await openGguf(path);
      expect(file.tensors).toHaveLength(1);
      await file.close();
    }
  });

  it.each([
    ['missing', undefined, 'ERR_IO', 'Part 3 of 3 of the split model'],
    ['cut off', part(2).subarray(0, -30), 'ERR_FORMAT', '00003-of-00003.gguf is truncated'],
    ['another part', part(1), 'ERR_FORMAT', 'but is part 2 of 3'],
    ['of another split', part(2, { count: 4 }), 'ERR_FORMAT', 'but is part 3 of 4'],
    ['of another model', part(2, { tensors: 9 }), 'ERR_FORMAT', 'a model of 9 tensors'],
    ['a repeat', part(2, { name: 't0' }), 'ERR_FORMAT', "has tensor 't0', as does"],
    ['past the count', part(3), 'ERR_FORMAT', 'its split.no is 3'],
  ])('is refused if a part is %s, and leaves no file open', async (_, last, code, message) => {
    const [first] = save(part(0), part(1), last);
    const before = readdirSync('/dev/fd').length;
    await expectRejection(openGguf(first), code, message);
    expect(readdirSync('/dev/fd').length).toBeLessThanOrEqual(before);
  });
});
