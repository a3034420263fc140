// Routes sums over groups of rows. Only the device knows the groups' lengths, so a plan rests on
// their mean, and bounds the longest piece that one worker takes.
import { sizeOf, type Dtype } from '../dtype.js';
import type { Switches } from '../switches.js';
import { insteadOf, isOff } from './switched.js';
import type { DeviceFacts } from './types.js';

/** In the order of SegmentRoute in native/core/segments.h. */
export const SEGMENT_ROUTES = ['panel', 'sum', 'tensor', 'plain'] as const;

export interface SegmentProblem {
  readonly groups: number;
  readonly rows: number;
  readonly width: number;
  readonly otherWidth: number;
  /** The other operand is x itself. */
  readonly square: boolean;
  readonly dtype: Dtype;
}

/** SegmentPlan of native/core/segments.h, and the reason for it. */
export interface SegmentPlan {
  readonly route: (typeof SEGMENT_ROUTES)[number];
  readonly pieceRows: number;
  readonly lanes: readonly [across: number, down: number];
  readonly tile: readonly [rows: number, columns: number];
  readonly reason: string;
}

const WARP = 32;
/** The side of a tile in native/cpu/segments. */
const CPU_TILE = 128;
/** All the rows make about this many tasks, if they are one group. */
const CPU_TASKS = 256;
const SUM_LANES_PER_MULTIPROCESSOR = 4096;
const GRAM_WARPS_PER_MULTIPROCESSOR = 64;
/** A shorter piece does not repay the joining. */
const LEAST_PIECE = { cpu: 2048, gram: 512, lane: 128 };
/** The pieces' sums take at most one part in this many of the memory of their rows. */
const ROWS_PER_SUM = 16;
/** A longer piece has too many chains for the bound on its error. */
const LONGEST_PIECE = 2 ** 16;
/** A lane of a team should have at least this many rows of an average group. */
const ROWS_PER_LANE = 4;

const UNUSED = [1, 1] as const;

function pieceRowsFor(problem: SegmentProblem, least: number, pieces: number): number {
  const { rows, width, otherWidth } = problem;
  const wanted = Math.max(least, rows / pieces, ROWS_PER_SUM * Math.min(width, otherWidth));
  return Math.min(Math.ceil(wanted / WARP) * WARP, LONGEST_PIECE);
}

function tilesOf({ width, otherWidth, square }: SegmentProblem, tile: SegmentPlan['tile']): number {
  const down = Math.ceil(width / tile[0]);
  return square ? (down * (down + 1)) / 2 : down * Math.ceil(otherWidth / tile[1]);
}

function planSum(problem: SegmentProblem, { multiprocessors }: DeviceFacts): SegmentPlan {
  const { groups, rows, width, dtype } = problem;
  const perWord = 16 / sizeOf(dtype);
  const chunks = width % perWord === 0 ? width / perWord : width;
  let [across, down] = [1, 1];
  while (across < Math.min(chunks, WARP)) across *= 2;
  while (across * down < WARP && 2 * down * ROWS_PER_LANE * groups <= rows) down *= 2;
  const lanes = Math.max(chunks, across) * down;
  const pieces = (multiprocessors * SUM_LANES_PER_MULTIPROCESSOR) / lanes;
  return {
    route: 'sum',
    pieceRows: pieceRowsFor(problem, LEAST_PIECE.lane * down, pieces),
    lanes: [across, down],
    tile: UNUSED,
    reason: 'a result of one column is a sum of rows',
  };
}

function tileFor({ width, otherWidth }: SegmentProblem): SegmentPlan['tile'] {
  const side = [8, 16].find((most) => Math.max(width, otherWidth) <= most);
  return side ? [side, side] : [32, otherWidth <= 8 ? 8 : 32];
}

export function planSegments(
  problem: SegmentProblem,
  facts: DeviceFacts,
  { tensorCores }: Pick<Switches, 'tensorCores'>,
): SegmentPlan {
  const isSum = problem.otherWidth === 1 && !problem.square;
  if (facts.kind === 'cpu') {
    const tiles = tilesOf(problem, [isSum ? CPU_TILE ** 2 : CPU_TILE, CPU_TILE]);
    const pieceRows = pieceRowsFor(problem, LEAST_PIECE.cpu, CPU_TASKS / tiles);
    return {
      route: 'panel',
      pieceRows,
      lanes: UNUSED,
      tile: UNUSED,
      reason: 'the CPU has one route',
    };
  }
  if (isSum) return planSum(problem, facts);
  const tile = tileFor(problem);
  const pieces = (facts.multiprocessors * GRAM_WARPS_PER_MULTIPROCESSOR) / tilesOf(problem, tile);
  return {
    route: tensorCores ? 'tensor' : 'plain',
    pieceRows: pieceRowsFor(problem, LEAST_PIECE.gram, pieces),
    lanes: UNUSED,
    tile,
    reason: tensorCores
      ? `a warp sums each tile of ${tile.join(' × ')}`
      : insteadOf('tensor', isOff('tensorCores')),
  };
}
