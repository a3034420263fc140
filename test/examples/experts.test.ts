// Runs the example of a mixture-of-experts layer, as built, on generated weights and on a small file.
import { existsSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';

import { openGguf } from '../../lib/io/index.js';
import { layouts } from '../support/blocks.js';
import { describeDevices } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';
import { inProject, run, tablesOf } from '../support/examples.js';
import { scratch } from '../support/files.js';
import { ggufBytes, u32, type Entry, type TensorSpec } from '../support/gguf-writer.js';

/** gemma/write.cc makes both, with llama.cpp. */
const MODEL = inProject('test/examples/gemma/model.gguf');
const EXPECTED: number[][] = JSON.parse(
  readFileSync(inProject('test/examples/gemma/expected.json'), 'utf8'),
);
const D = 256;
const [UINT32, FLOAT32] = [4, 6];
const SETTINGS: Entry[] = [
  ['gemma4.expert_used_count', UINT32, u32(2)],
  ['gemma4.attention.layer_norm_rms_epsilon', FLOAT32, bytesOf(Float32Array.of(0.05))],
];

const { save } = scratch('.gguf');

/** The model's first block as block 3, with gate and up as two stacks. */
async function rewritten(settings: Entry[]): Promise<string> {
  const file = await openGguf(MODEL);
  const tensors: TensorSpec[] = [];
  for (const { name: own } of file.tensors.filter(({ name }) => name.startsWith('blk.0.'))) {
    const [name, array] = [own.replace('0', '3'), await file.read(own)];
    const [typeId, data] =
      'bytes' in array ? [layouts[array.type].id, array.bytes] : [0, array.data];
    if (!name.includes('gate_up')) {
      tensors.push({ name, typeId, shape: array.shape, data });
      continue;
    }
    const [experts, rows] = array.shape;
    const size = data.length / (2 * experts);
    for (const [half, part] of ['gate', 'up'].entries()) {
      const pieces = Array.from({ length: experts }, (_, expert) =>
        bytesOf(data).subarray((2 * expert + half) * size, (2 * expert + half + 1) * size),
      );
      const shape = [experts, rows / 2, D];
      tensors.push({
        name: name.replace('gate_up', part),
        typeId,
        shape,
        data: Buffer.concat(pieces),
      });
    }
  }
  await file.close();
  return save(ggufBytes(tensors, settings));
}

function expectLlamaCpp(...args: string[]): void {
  const [lines] = tablesOf(run('experts', ...args));
  expect(lines).toHaveLength(EXPECTED.length);
  EXPECTED.forEach((wanted, token) => {
    // The last printed place, and for y what its three products may lose.
    const lost = Math.sqrt(3e-5) * wanted[3];
    const allowed = [0, 0, 1e-4, 0.01 + lost, 0.01 + lost / Math.sqrt(D)];
    wanted.forEach((value, at) => {
      const miss = Math.abs(Number(lines[token][at]) - value);
      expect(miss, lines[token].join(' ')).toBeLessThanOrEqual(allowed[at]);
    });
  });
}

describe.skipIf(!existsSync(inProject('build/js/examples')))('examples', () => {
  it('the layer of experts names a setting or a block that the file lacks', async () => {
    const { status, stderr } = run('experts', await rewritten(SETTINGS.slice(1)), '3');
    expect([status, stderr]).toEqual([1, expect.stringContaining('gemma4.expert_used_count')]);
    expect(run('experts', MODEL, '1').stderr).toContain('blk.1.ffn_gate_inp');
  });

  describeDevices('the layer of experts', (id) => {
    it("gives llama.cpp's results on its file", () => expectLlamaCpp('--device', id, MODEL));

    it('gives them from gate and up as two stacks', async () =>
      expectLlamaCpp('--device', id, await rewritten(SETTINGS), '3'));

    it("is generated at Gemma 4's size, and each replay sees its own token", () => {
      const result = run('experts', '--device', id);
      const lines = tablesOf(result)[0].map((line) => line.map(Number));
      expect(result.stdout).toContain('d 2816, 128 experts, top 8');
      expect(new Set(lines.map(([, ...rest]) => rest.join())).size).toBe(8);
      for (const [, , weight, norm] of lines) {
        expect(weight).toBeGreaterThan(1 / 8);
        expect(norm).toBeGreaterThan(1);
      }
    });
  });
});
