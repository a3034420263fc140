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

/** Of the 32 codes whose nibbles start at byte `at`. */
const nibble = (b: Uint8Array, at: number, i: number): number =>
  (b[at + (i % 16)] >> (4 * floor((i % 32) / 16))) & 15;
const crumb = (b: Uint8Array, at: number, i: number): number =>
  (b[at + 32 * floor(i / 128) + (i % 32)] >> (2 * (floor(i / 32) % 4))) & 3;
const bit = (byte: number, place: number): number => (byte >> place) & 1;

const LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const FP4 = [0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6];

/** Of Q4_K and Q5_K, whose nibbles start at byte `at`. */
function weightOfK(b: Uint8Array, i: number, at: number, fifthBit: number): number {
  const s = (place: number): number => b[4 + place];
  const j = floor(i / 32) % 4;
  const scale = i < 128 ? s(j) & 63 : (s(j + 8) & 15) + 16 * (s(j) >> 6);
  const minimum = i < 128 ? s(j + 4) & 63 : (s(j + 8) >> 4) + 16 * (s(j + 4) >> 6);
  const q = (b[at + 32 * floor(i / 64) + (i % 32)] >> (4 * (floor(i / 32) % 2))) & 15;
  return fround(half(b, 0) * scale * (q + 16 * fifthBit) - half(b, 2) * minimum);
}

interface Layout {
  /** ggml's number for the type. */
  readonly id: number;
  readonly weights: number;
  readonly bytes: number;
  /** Where the FP16 factors lie. Without any, the first byte is an exponent. */
  readonly factors: readonly number[];
  /** The exponent of a factor that makes weights of about 0.02. */
  readonly exponent: number;
  weight(b: Uint8Array, i: number): number;
}

export const layouts: Record<QuantizedType, Layout> = {
  Q4_K: {
    id: 12,
    weights: 256,
    bytes: 144,
    factors: [0, 2],
    exponent: -12,
    weight: (b, i) => weightOfK(b, i, 16, 0),
  },
  Q6_K: {
    id: 14,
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
    id: 8,
    weights: 32,
    bytes: 34,
    factors: [0],
    exponent: -11,
    weight: (b, i) => half(b, 0) * int8(b[2 + i]),
  },
  Q5_0: {
    id: 6,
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
    id: 35,
    weights: 256,
    bytes: 66,
    factors: [64],
    exponent: -6,
    weight: (b, i) => half(b, 64) * (crumb(b, 0, i) - 1),
  },
  Q5_K: {
    id: 13,
    weights: 256,
    bytes: 176,
    factors: [0, 2],
    exponent: -13,
    weight: (b, i) => weightOfK(b, i, 48, bit(b[16 + (i % 32)], floor(i / 32))),
  },
  Q3_K: {
    id: 11,
    weights: 256,
    bytes: 110,
    factors: [108],
    exponent: -10,
    weight(b, i) {
      const j = floor(i / 16);
      const low = (b[96 + (j % 8)] >> (4 * floor(j / 8))) & 15;
      const scale = low + 16 * ((b[104 + (j % 4)] >> (2 * floor(j / 4))) & 3) - 32;
      return half(b, 108) * scale * (crumb(b, 32, i) + 4 * bit(b[i % 32], floor(i / 32)) - 4);
    },
  },
  Q2_K: {
    id: 10,
    weights: 256,
    bytes: 84,
    factors: [80, 82],
    exponent: -11,
    weight(b, i) {
      const both = b[floor(i / 16)];
      return fround(half(b, 80) * (both & 15) * crumb(b, 16, i) - half(b, 82) * (both >> 4));
    },
  },
  Q4_0: {
    id: 2,
    weights: 32,
    bytes: 18,
    factors: [0],
    exponent: -8,
    weight: (b, i) => half(b, 0) * (nibble(b, 2, i) - 8),
  },
  Q4_1: {
    id: 3,
    weights: 32,
    bytes: 20,
    factors: [0, 2],
    exponent: -9,
    weight: (b, i) => fround(half(b, 0) * nibble(b, 4, i) + half(b, 2)),
  },
  Q5_1: {
    id: 7,
    weights: 32,
    bytes: 24,
    factors: [0, 2],
    exponent: -9,
    weight: (b, i) =>
      fround(half(b, 0) * (nibble(b, 8, i) + 16 * bit(b[4 + floor(i / 8)], i % 8)) + half(b, 2)),
  },
  IQ4_NL: {
    id: 20,
    weights: 32,
    bytes: 18,
    factors: [0],
    exponent: -12,
    weight: (b, i) => half(b, 0) * LEVELS[nibble(b, 2, i)],
  },
  IQ4_XS: {
    id: 23,
    weights: 256,
    bytes: 136,
    factors: [0],
    exponent: -13,
    weight(b, i) {
      const j = floor(i / 32);
      const low = (b[4 + floor(j / 2)] >> (4 * (j % 2))) & 15;
      const scale = low + 16 * ((b[2 + floor(j / 4)] >> (2 * (j % 4))) & 3) - 32;
      return half(b, 0) * scale * LEVELS[nibble(b, 8 + 16 * j, i)];
    },
  },
  MXFP4: {
    id: 39,
    weights: 32,
    bytes: 17,
    factors: [],
    exponent: -7,
    weight: (b, i) => fround(2 ** (b[0] - 127) * FP4[nibble(b, 1, i)]),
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
    if (layout.factors.length === 0) {
      bytes[block * layout.bytes] = 127 + layout.exponent + floor(3 * uniform()) - 1;
    }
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
