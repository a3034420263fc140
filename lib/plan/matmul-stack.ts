// Narrow members that share one operand may be made as one product, as in cuda/matmul/stack.cc.
import { sizeOf } from '../dtype.js';
import { ProductTimes, type Cut } from './matmul-cost.js';
import { FURTHER_LAUNCH } from './matmul-tiles.js';

/** The least tile that means a stack of members with this side. */
const leastTileFor = (side: number): number | undefined =>
  side <= 48 ? 128 : side <= 128 ? 256 : undefined;

export interface Stack {
  /** Of the one product. */
  readonly times: ProductTimes;
  /** Of the copies before and after it. */
  readonly nanoseconds: number;
  /** The workspace that those take for each member. */
  readonly memberBytes: number;
  /** Whether a cut of route 'tiled' or 'bulk' stands for the stack, and not for its members. */
  isMeantBy(cut: Cut): boolean;
}

export function stackOf({ problem, facts, a, b, type, costs }: ProductTimes): Stack | undefined {
  const { batch, m, n, k, layout, dtypes } = problem;
  if (layout?.a.batch.length !== 1 || batch === 1 || k === 0 || dtypes?.residual) return undefined;
  const across = b.own;
  const [side, own] = across ? [n, layout.b] : [m, layout.a];
  const [apart] = own.batch;
  const leastTile = leastTileFor(side);
  if (a.own === b.own || !leastTile || apart !== side * k) return undefined;

  const runsOn = own.column === 1 && (side === 1 || apart === side * own.row);
  const stacked = runsOn ? { row: apart / side, column: 1 } : { row: 1, column: batch * side };
  const shared = { ...(across ? layout.a : layout.b), batch: [] };
  const one = across
    ? { n: batch * n, layout: { a: shared, b: { ...stacked, batch: [] } } }
    : { m: batch * m, layout: { a: { ...stacked, batch: [] }, b: shared } };
  const copies = [runsOn ? 0 : side * k, across && m > 1 ? m * n : 0].filter((size) => size > 0);
  const moved = copies.reduce((sum, size) => sum + size, 0);
  return {
    times: new ProductTimes({ ...problem, batch: 1, ...one }, facts),
    nanoseconds:
      copies.length * FURTHER_LAUNCH +
      (batch * moved * (costs.moved[0] + costs.moved[1] / side)) / facts.multiprocessors,
    memberBytes: (side * k + moved) * sizeOf(type),
    isMeantBy: (cut) => (across ? cut.tileColumns : cut.tileRows) >= leastTile,
  };
}
