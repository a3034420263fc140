// The shapes of Cholesky that the benchmark runs, by group.
import type { FloatType } from '../test/support/oracle.js';

export interface Shape {
  batch: number;
  n: number;
}

export interface Case extends Shape {
  group: string;
  /** That of --dtype, if absent. */
  dtype?: FloatType;
  upper?: boolean;
}

export const MIB = 2 ** 20;

/** The shape for text such as "64x300": a batch of 64, of order 300. */
export function parseShape(text: string): Shape | undefined {
  const match = /^([1-9]\d*)x([1-9]\d*)$/.exec(text);
  return match ? { batch: Number(match[1]), n: Number(match[2]) } : undefined;
}

export function label({ batch, n }: Shape): string {
  return `${batch}x${n}`;
}

/** Shapes with white space between them. */
export function parseShapes(list: string): Shape[] {
  return list.split(/\s+/).map((text) => {
    const shape = parseShape(text);
    if (!shape) throw new Error(`"${text}" is not a shape`);
    return shape;
  });
}

function group(name: string, shapes: string): Case[] {
  return parseShapes(shapes).map((shape) => ({ group: name, ...shape }));
}

const gpuCases: Case[] = [
  // The shapes of GPU MODE's public `cholesky` problem.
  ...group(
    'grid',
    `4096x32 1024x64 256x128 64x256 16x512 640x512 4x1024 60x1024 2x2048 8x2048
     1x4096 2x4096 1x8192 1x16384 1x32768`,
  ),
  ...group(
    'off-grid',
    '1048576x4 524288x6 131072x16 4096x33 16384x100 64x741 4x3000 1x10000 1x20001',
  ),
  // Bound by memory traffic, so set against a plain copy.
  ...[1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 23, 24, 25, 31, 32].map((n) => ({
    group: 'tiny',
    batch: Math.ceil((256 * MIB) / (4 * n * n)),
    n,
  })),
  // One row past a tile edge, set against the grid's shape.
  ...group('edge', '256x129 16x513 640x513 2x2049 8x2049 1x8193'),
];

const cpuCases: Case[] = [
  ...group('small', '65536x4 32768x6 16384x8 8192x16 4096x23 4096x32'),
  ...group('medium', '1024x33 512x64 256x100 128x128 32x256 8x512'),
  ...group('large', '4x741 1x1024 1x2048 1x3000'),
];

function casesOn(kind: 'cpu' | 'cuda'): Case[] {
  return kind === 'cpu' ? cpuCases : gpuCases;
}

export function choleskyGroups(kind: 'cpu' | 'cuda'): string[] {
  return [...new Set(casesOn(kind).map((one) => one.group)), 'drawn'];
}

/** A filter is a group's name or any shape. No filters select everything. */
export function selectCases(kind: 'cpu' | 'cuda', filters: string[]): Case[] {
  if (filters.length === 0) return casesOn(kind);
  return filters.flatMap((filter) => {
    const shape = parseShape(filter);
    if (shape) return [{ group: 'chosen', ...shape }];
    return casesOn(kind).filter((one) => one.group === filter);
  });
}
