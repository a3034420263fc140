// Random GGUF blocks, and a dequantiser that shares no code with the library.
import type { QuantizedArray, QuantizedType } from '../../lib/quantised/formats.js';
import { countOf } from './elements.js';
import { seededUniform } from './families.js';

const { floor, fround } = Math;

export function halfValue(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  const finite = exponent === 0 ? fraction * 2 ** -14 : (1 + fraction) * 2 ** (exponent - 15);
  const magnitude = exponent < 31 ? finite : fraction === 0 ? Infinity : NaN;
  return bits & 0x8000 ? -magnitude : magnitude;
}

const half = (b: Uint8Array, at: number): number => halfValue(b[at] + 256 * b[at + 1]);
const int8 = (byte: number): number => (byte << 24) >> 24;

interface Layout {
  readonly weights: number;
  readonly bytes: number;
  /** Where the FP16 factors lie. */
  readonly factors: readonly number[];
  /** The exponent of a factor that makes weights of about 0.02. */
  readonly exponent: number;
  weight(b: Uint8Array, i: number): number;
}

export const layouts: Record<QuantizedType, Layout> = {
  Q4_K: {
    weights: 256,
    bytes: 144,
    factors: [0, 2],
    exponent: -12,
    weight(b, i) {
      const s = (at: number): number => b[4 + at];
      const j = floor(i / 32) % 4;
      const scale = i < 128 ? s(j) & 63 : (s(j + 8) & 15) + 16 * (s(j) >> 6);
      const minimum = i < 128 ? s(j + 4) & 63 : (s(j + 8) >> 4) + 16 * (s(j + 4) >> 6);
      const q = (b[16 + 32 * floor(i / 64) + (i % 32)] >> (4 * (floor(i / 32) % 2))) & 15;
      return fround(half(b, 0) * scale * q - half(b, 2) * minimum);
    },
  },
  Q6_K: {
    weights: 256,
    bytes: 210,
    factors: [208],
    exponent: -13,
    weight(b, i) {
      const low = (b[64 * floor(i / 128) + (i % 64)] >> (4 * (floor(i / 64) % 2))) & 15;
      const high = (b[128 + 32 * floor(i / 128) + (i % 32)] >> (2 * (floor(i / 32) % 4))) & 3;
      return fround(half(b, 208) * int8(b[192 + floor(i / 16)]) * (low + 16 * high - 32));
    },
  },
  Q8_0: {
    weights: 32,
    bytes: 34,
    factors: [0],
    exponent: -11,
    weight: (b, i) => half(b, 0) * int8(b[2 + i]),
  },
  Q5_0: {
    weights: 32,
    bytes: 22,
    factors: [0],
    exponent: -9,
    weight(b, i) {
      const low = (b[6 + (i % 16)] >> (4 * floor(i / 16))) & 15;
      return half(b, 0) * (low + 16 * ((b[2 + floor(i / 8)] >> (i % 8)) & 1) - 16);
    },
  },
  TQ2_0: {
    weights: 256,
    bytes: 66,
    factors: [64],
    exponent: -6,
    weight: (b, i) =>
      half(b, 64) * (((b[32 * floor(i / 128) + (i % 32)] >> (2 * (floor(i / 32) % 4))) & 3) - 1),
  },
};

export const quantizedTypes = Object.keys(layouts) as QuantizedType[];

/** Every bit is random, except that factors are normal numbers within a few binades. */
export function randomBlocks(type: QuantizedType, shape: number[], seed = 1): QuantizedArray {
  const layout = layouts[type];
  const uniform = seededUniform(seed);
  const blocks = countOf(shape) / layout.weights;
  const bytes = new Uint8Array(blocks * layout.bytes).map(() => 256 * uniform());
  for (let block = 0; block < blocks; block++) {
    for (const [which, at] of layout.factors.entries()) {
      // Minimums are some eight times the scales, as in centred weights.
      const exponent = 15 + layout.exponent + 3 * which + floor(3 * uniform()) - 1;
      const high = block * layout.bytes + at + 1;
      bytes[high] = (bytes[high] & (type === 'Q4_K' ? 0x03 : 0x83)) | (exponent << 2);
    }
  }
  return { type, shape, bytes };
}

export function decodeBlocks({ type, bytes }: QuantizedArray): Float32Array {
  const layout = layouts[type];
  const values = new Float32Array((bytes.length / layout.bytes) * layout.weights);
  for (let block = 0; block * layout.bytes < bytes.length; block++) {
    const b = bytes.subarray(block * layout.bytes);
    for (let i = 0; i < layout.weights; i++) {
      values[block * layout.weights + i] = layout.weight(b, i);
    }
  }
  return values;
}
