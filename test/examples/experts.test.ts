// Runs the example of a mixture-of-experts layer, as built, on generated weights and on small files.
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';

import { decodeBlocks, randomBlocks } from '../support/blocks.js';
import { describeDevices } from '../support/devices.js';
import { inProject, run, tablesOf } from '../support/examples.js';
import { ggufBytes, u32, type TensorSpec } from '../support/gguf-writer.js';
import { randomArray } from '../support/linear-oracle.js';
import { activations } from '../support/product-oracle.js';

const [D, EXPERTS, TOP, WIDTH] = [256, 6, 2, 32];
const TYPE_IDS = { F32: 0, Q8_0: 8, Q4_K: 12 };
const UINT32 = 4;

const router = randomArray([EXPERTS, D], 1).data;
const scale = randomArray([D], 2).data;
const expertScale = randomArray([EXPERTS], 3).data;
const gateUp = randomBlocks('Q4_K', [EXPERTS, 2 * WIDTH, D]);
const down = randomBlocks('Q8_0', [EXPERTS, D, WIDTH]);

function writeModel(path: string, fused: boolean): void {
  const tensor = (
    name: string,
    typeId: number,
    shape: number[],
    data: ArrayBufferView,
  ): TensorSpec => {
    return { name: `blk.3.ffn_${name}`, typeId, shape, data };
  };
  const size = gateUp.bytes.length / (2 * EXPERTS);
  const halves = ['gate', 'up'].map((name, half) => {
    const parts = Array.from({ length: EXPERTS }, (_, expert) =>
      gateUp.bytes.subarray((2 * expert + half) * size).subarray(0, size),
    );
    return tensor(`${name}_exps.weight`, TYPE_IDS.Q4_K, [EXPERTS, WIDTH, D], Buffer.concat(parts));
  });
  const tensors = [
    tensor('gate_inp.weight', TYPE_IDS.F32, [EXPERTS, D], router),
    tensor('gate_inp.scale', TYPE_IDS.F32, [D], scale),
    ...(fused
      ? [tensor('gate_up_exps.weight', TYPE_IDS.Q4_K, gateUp.shape, gateUp.bytes)]
      : halves),
    tensor('down_exps.weight', TYPE_IDS.Q8_0, down.shape, down.bytes),
    tensor('down_exps.scale', TYPE_IDS.F32, [EXPERTS], expertScale),
  ];
  writeFileSync(path, ggufBytes(tensors, [['gemma4.expert_used_count', UINT32, u32(TOP)]]));
}

function times(matrix: ArrayLike<number>, first: number, rows: number, x: number[]): number[] {
  return Array.from({ length: rows }, (_, row) =>
    x.reduce((sum, value, i) => sum + value * matrix[(first + row) * x.length + i], 0),
  );
}

/** The example's line for a token, in float64. */
function expectedLine(token: number): number[] {
  const x = Array.from({ length: D }, (_, i) => Math.fround(Math.sin((token + 1) * i * i)));
  const v = x.map((value, i) => (value * scale[i]) / Math.sqrt(Math.hypot(...x) ** 2 + D * 1e-6));
  const odds = times(router, 0, EXPERTS, v).map(Math.exp);
  const ids = [...odds.keys()].sort((a, b) => odds[b] - odds[a]).slice(0, TOP);
  const total = ids.reduce((sum, id) => sum + odds[id], 0);
  const y = new Float64Array(D);
  for (const id of ids) {
    const both = times(decodeBlocks(gateUp), id * 2 * WIDTH, 2 * WIDTH, x);
    const hidden = both.slice(WIDTH).map((up, j) => up * activations.gelu(both[j]));
    const weight = (odds[id] / total) * expertScale[id];
    times(decodeBlocks(down), id * D, D, hidden).forEach((value, j) => (y[j] += weight * value));
  }
  return [token, ids[0], odds[ids[0]] / total, Math.hypot(...y), y[0]];
}

describe.skipIf(!existsSync(inProject('build/js/examples')))('examples', () => {
  describeDevices('the layer of experts', (id) => {
    it.each([true, false])('comes from a GGUF file (gate and up fused: %s)', (fused) => {
      const folder = mkdtempSync(join(tmpdir(), 'batchlin-example-'));
      onTestFinished(() => rmSync(folder, { recursive: true }));
      const path = join(folder, 'model.gguf');
      writeModel(path, fused);
      const [lines] = tablesOf(run('experts', '--device', id, path, '3'));
      expect(lines).toHaveLength(8);
      lines.forEach((line, token) => {
        const wanted = expectedLine(token);
        // The last printed place, and for y what its three products may lose.
        const lost = Math.sqrt(3e-5) * wanted[3];
        const allowed = [0, 0, 1e-4, 0.01 + lost, 0.01 + lost / Math.sqrt(D)];
        wanted.forEach((value, at) => {
          expect(Math.abs(Number(line[at]) - value), line.join(' ')).toBeLessThanOrEqual(
            allowed[at],
          );
        });
      });
      if (fused)
        expect(run('experts', '--device', 'cpu', path).stderr).toContain('blk.0.ffn_gate_inp');
    });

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
