// The tiles of route 'whole', which may have any sides that fit shared memory, and their times.
import { sizeOf } from '../dtype.js';
import {
  overlapped,
  SECTOR_BYTES,
  type Operand,
  type ProductTimes,
  type TimedCut,
} from './matmul-cost.js';

/** The limits of cuda/matmul/whole.cu. */
const MOST_SIDE = 2 ** 14;
const WARPS = 4;
/** The shared memory that tiles are cut for, and the most that one member may take beyond that. */
const BUDGETS = [22, 32, 48].map((kibibytes) => 1024 * kibibytes);
const MOST_BYTES = 70 * 1024;
/** Of the result, where a tile cannot have whole rows. */
const LINE_BYTES = [512, 1024];
const STEP = 16;
/** The most by which a line grows in shared memory. */
const PADDING_BYTES = 96;

/** The size that cuts `total` most evenly into parts of at most `most`. */
function evenPartOf(total: number, most: number): number {
  if (most >= total) return total;
  const parts = Math.ceil(total / (Math.floor(most / STEP) * STEP));
  return Math.ceil(total / parts / STEP) * STEP;
}

interface Block {
  readonly members: number;
  readonly rows: number;
  readonly columns: number;
}

/** Of the operands, which have `padding` more bytes to a line. */
function bytesOf(times: ProductTimes, { members, rows, columns }: Block, padding = 0): number {
  const { k, symmetric } = times.problem;
  const of = ({ own, alongRows }: ProductTimes['a'], side: number): number =>
    (own ? members : 1) * (side * k * sizeOf(times.type) + (alongRows ? side : k) * padding);
  return of(times.a, rows) + (symmetric ? 0 : of(times.b, columns));
}

/** A float16 product that is scaled or added to holds its sums as float32. */
function fits(times: ProductTimes, block: Block): boolean {
  const line = (block.columns + STEP + 4) * Math.max(sizeOf(times.type), 4);
  const bytes = bytesOf(times, block, PADDING_BYTES) + block.members * block.rows * line;
  return bytes + 1024 <= times.facts.sharedMemoryPerBlock;
}

/** `tileRows` may span members. */
export function wholeTime(times: ProductTimes, tileRows: number, tileColumns: number): number {
  const { batch, m, n, k, symmetric } = times.problem;
  const { multiprocessors, sharedMemoryPerBlock } = times.facts;
  const size = sizeOf(times.type);
  const [down, across] = [Math.ceil(m / tileRows), Math.ceil(n / tileColumns)];
  const members = down * across > 1 ? 1 : Math.floor(tileRows / m);
  const [rows, columns] = [Math.min(m, tileRows), Math.min(n, tileColumns)];
  const blocks = Math.ceil(batch / members) * down * across;

  // The patches that cuda/matmul/whole.cu chooses.
  const widest = size === 8 ? 16 : 32;
  const few = members * Math.ceil(rows / 32) * columns <= (WARPS - 1) * widest;
  const high = few || rows <= 16 ? 16 : 32;
  const wide = few || columns <= 16 ? 16 : high === 16 ? 32 : widest;
  const strips = Math.ceil(rows / high);
  const mirrors = symmetric && (size > 2 || times.a.alignment < 16);
  const patches = members * strips * Math.ceil(columns / wide) * (mirrors ? 0.5 + 0.5 / strips : 1);
  const turns = Math.ceil(patches / WARPS);
  const steps = Math.ceil(k / (size === 2 ? 16 : 8)) * (size === 2 ? 1 : 0.5);
  const groups = Math.ceil(Math.min(rows, high) / 8) + Math.ceil(Math.min(columns, wide) / 8);
  const loaded = bytesOf(times, { members, rows, columns });
  const outputs = members * rows * columns;
  const lines = across > 1 ? rows : 0;
  const { a, b } = times;
  // float16 is picked by words, by pairs, or by elements.
  const picks = ({ alignment, alongRows }: Operand, side: number): number =>
    Math.ceil(side / 8) * (alignment >= 16 ? 0 : alongRows && alignment >= 4 ? 1 : 2);
  const again =
    (a.own || down * across === 1 ? 0 : rows * k * size) +
    (b.own || down * across === 1 ? 0 : columns * k * size);
  // Of a block. The eighth counts again the loads of operands that are not both along their rows.
  const amounts = [
    1,
    patches,
    patches * high * wide,
    patches * steps * (groups + (high * wide) / 128),
    loaded,
    outputs,
    lines,
    (loaded * (1 - Number(a.alongRows && b.alongRows))) / 100,
    patches * steps * (picks(a, Math.min(rows, high)) + picks(b, Math.min(columns, wide))),
    patches * groups * (n % 2 === 1 || mirrors ? groups : 0),
    batch > 1 ? again : 0,
  ];
  const costs = times.costs.whole;
  const [blockLatency, stepLatency, always, ofRagged, ofShortLines, ofShortReads, ofWrites] =
    costs.slice(amounts.length);
  const each = amounts.reduce((sum, amount, at) => sum + amount * costs[at], 0);

  const byRegisters = (high * wide * size) / 32 > 64 ? 4 : (high * wide * size) / 32 > 32 ? 5 : 7;
  const resident = Math.min(
    byRegisters,
    Math.floor(sharedMemoryPerBlock / (1.1 * (loaded + outputs * size) + 1024)),
  );
  const own = Math.ceil(blocks / multiprocessors);
  const latency = blockLatency + (turns * (steps + 2) * stepLatency * (high * wide + 256)) / 512;
  // Memory is slow to take parts of sectors, and short lines.
  const ragged = (n * size) % SECTOR_BYTES === 0 ? 0 : ofRagged;
  const cutLines = ({ elements, alongRows }: Operand, parts: number, side: number): number =>
    alongRows || parts === 1 ? 0 : (elements * ofShortReads * 128) / (side * size);
  const writes =
    ofWrites + (across > 1 ? ((ragged + ofShortLines) * LINE_BYTES[0]) / (columns * size) : 0);
  const scattered = cutLines(a, down, rows) + cutLines(b, across, columns) + batch * m * n * writes;
  const slower = always + scattered / (a.elements + b.elements + batch * m * n);
  return overlapped(own * each, Math.ceil(own / resident) * latency, times.memory * (1 + slower));
}

/** The plausible cuts. There are none if k is too long. */
export function wholeCuts(times: ProductTimes): TimedCut[] {
  const { batch, m, n, k, symmetric, layout } = times.problem;
  const size = sizeOf(times.type);
  const cuts: TimedCut[] = [];
  const add = (members: number, rows: number, columns: number): void => {
    const tileRows = members * rows;
    if (cuts.some((cut) => cut.tileRows === tileRows && cut.tileColumns === columns)) return;
    if (Math.max(tileRows, columns, k) > MOST_SIDE || !fits(times, { members, rows, columns }))
      return;
    const nanoseconds = wholeTime(times, tileRows, columns);
    cuts.push({ tileRows, tileColumns: columns, splits: 1, nanoseconds });
  };
  const taken = (members: number): number =>
    bytesOf(times, { members, rows: m, columns: n }) + members * m * n * size;
  // Members share a block only along one axis.
  const most = (layout?.a.batch.length ?? 1) > 1 ? 1 : batch;
  for (const budget of BUDGETS) {
    const members = Math.floor((budget / 1.08 - taken(0)) / (taken(1) - taken(0)));
    if (members >= 1) add(Math.min(members, most), m, n);
    if (members >= 1 || symmetric) continue;
    const room = budget / 1.08 / size;
    const otherSide = (side: number): number => Math.floor((room - side * k) / (k + side));
    for (const columns of [n, ...LINE_BYTES.map((bytes) => bytes / size)]) {
      const rows = otherSide(columns);
      if (columns <= n && rows >= Math.min(m, STEP)) add(1, evenPartOf(m, rows), columns);
    }
    if (otherSide(m) >= 2 * STEP) add(1, m, evenPartOf(n, otherSide(m)));
  }
  if (taken(1) <= MOST_BYTES) add(1, m, n);
  return cuts;
}
