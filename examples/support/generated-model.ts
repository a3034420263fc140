// Stands in for a GGUF file: block 0's experts at the size of Gemma 4 26B-A4B, with random weights.
import { quantize, type HostArray, type QuantizedArray } from 'batchlin';
import type { GgufFile } from 'batchlin/io';

export interface Model extends Pick<GgufFile, 'metadata' | 'read' | 'close'> {
  tensors: readonly { name: string }[];
}

const [D, EXPERTS, WIDTH] = [2816, 128, 704];
/** A prime, so that no two experts start on the same one. */
const DISTINCT_ROWS = 1009;

let state = 1;

/** Uniform within ±`size`. */
function random(shape: number[], size: number): HostArray {
  const data = new Float32Array(shape.reduce((a, b) => a * b)).map(
    () => size * ((state = (state * 48271) % 2147483647) / 2 ** 30 - 1),
  );
  return { data, shape };
}

/** Quantising every expert would take long, so they cycle through a few rows. */
async function stack(type: 'Q4_K' | 'Q8_0', n: number, k: number): Promise<QuantizedArray> {
  const rows = (await quantize(random([DISTINCT_ROWS, k], Math.sqrt(3 / k)), type)).bytes;
  const bytes = Buffer.alloc((rows.length / DISTINCT_ROWS) * EXPERTS * n, rows);
  return { type, shape: [EXPERTS, n, k], bytes };
}

export async function generatedModel(): Promise<Model> {
  const ones = (length: number): HostArray => ({
    data: new Float32Array(length).fill(1),
    shape: [length],
  });
  const arrays: Record<string, HostArray | QuantizedArray | undefined> = {
    'blk.0.ffn_gate_inp.weight': random([EXPERTS, D], 2),
    'blk.0.ffn_gate_inp.scale': ones(D),
    'blk.0.pre_ffw_norm_2.weight': ones(D),
    'blk.0.ffn_gate_up_exps.weight': await stack('Q4_K', 2 * WIDTH, D),
    'blk.0.ffn_down_exps.weight': await stack('Q8_0', D, WIDTH),
    'blk.0.ffn_down_exps.scale': ones(EXPERTS),
  };
  return {
    metadata: { 'gemma4.expert_used_count': 8, 'gemma4.attention.layer_norm_rms_epsilon': 1e-6 },
    tensors: Object.keys(arrays).map((name) => ({ name })),
    read(name) {
      const array = arrays[name];
      return array ? Promise.resolve(array) : Promise.reject(new Error(`No tensor ${name}.`));
    },
    close: () => Promise.resolve(),
  };
}
