// Seeded inputs of any size. Each repeats a random stretch of prime length, so rows differ.
import type { HostArray, QuantizedArray, QuantizedType } from 'batchlin';

import { fromFloat16, toFloat16 } from '../../lib/host/float16.js';
import { layouts, randomBlocks } from '../../test/support/blocks.js';
import { countOf } from '../../test/support/elements.js';
import { normalFrom, seededUniform } from '../../test/support/families.js';

const STRETCH_NUMBERS = 65537;
export const STRETCH_BLOCKS = 4099;

const containers = { float16: Uint16Array, float32: Float32Array, float64: Float64Array };

export type Float = keyof typeof containers;
type Floats = Uint16Array | Float32Array | Float64Array;

export function valueAt({ data }: HostArray, at: number): number {
  return data instanceof Uint16Array ? fromFloat16(data[at]) : data[at];
}

function repeatStart(data: Floats | Uint8Array, length: number): void {
  for (let filled = length; filled < data.length; filled *= 2) data.copyWithin(filled, 0, filled);
}

/** Arrays of standard normal numbers. They overlap in memory, so must not be changed. */
export class Normals {
  readonly #uniform = seededUniform(1);
  readonly #stretch = Float64Array.from({ length: STRETCH_NUMBERS }, () =>
    normalFrom(this.#uniform),
  );
  readonly #pools = new Map<Float, Floats>();

  draw(shape: number[], dtype: Float): HostArray {
    const count = countOf(shape);
    const start = Math.floor(this.#uniform() * STRETCH_NUMBERS);
    const data = this.#pool(dtype, count + STRETCH_NUMBERS).subarray(start, start + count);
    return { data, shape, dtype };
  }

  #pool(dtype: Float, length: number): Floats {
    let pool = this.#pools.get(dtype);
    if (pool && pool.length >= length) return pool;
    pool = new containers[dtype](length);
    pool.set(dtype === 'float16' ? this.#stretch.map(toFloat16) : this.#stretch);
    repeatStart(pool, STRETCH_NUMBERS);
    this.#pools.set(dtype, pool);
    return pool;
  }
}

export function randomWeights(type: QuantizedType, n: number, k: number, seed = 1): QuantizedArray {
  const layout = layouts[type];
  const blocks = (n * k) / layout.weights;
  const shape = [Math.min(blocks, STRETCH_BLOCKS), layout.weights];
  const stretch = randomBlocks(type, shape, seed).bytes;
  const bytes = new Uint8Array(blocks * layout.bytes);
  bytes.set(stretch);
  repeatStart(bytes, stretch.length);
  return { type, shape: [n, k], bytes };
}
