// How a product lies in the tiles of a kernel.
import { sizeOf } from '../dtype.js';
import { SECTOR_BYTES, type ProductTimes } from './matmul-cost.js';
import { TILES, type ProductTile, type TileKernel, type TileSet } from './matmul-tiles.js';

/** As in cuda/matmul/portions.cc. */
const MOST_MIRRORED_SIDE = 128;

/** A product in tiles of some rows and columns. */
export class Tiling {
  readonly set: TileSet;
  readonly size: number;
  /** Which of the two kernels of route 'bulk' this is, if either. */
  readonly boxed: boolean;
  readonly flexible: boolean;
  readonly turned: boolean;
  /** The result's rows start within sectors. */
  readonly ragged: boolean;
  /** Its tiles are stored twice. */
  readonly mirrors: boolean;
  readonly down: number;
  readonly across: number;
  readonly tiles: number;
  /** The share of the tiles that lie on a symmetric product's diagonal. */
  readonly diagonal: number;

  constructor(
    readonly times: ProductTimes,
    readonly kernel: TileKernel,
    readonly tile: ProductTile,
    readonly rows: number,
    readonly columns: number,
  ) {
    const { batch, m, n, symmetric = false } = times.problem;
    this.set = TILES[kernel][times.type] as TileSet;
    this.size = sizeOf(times.type);
    this.boxed = kernel === 'bulk' && times.type === 'float16';
    this.flexible = kernel === 'bulk' && !this.boxed;
    this.turned = this.flexible
      ? rows % 64 !== 0 && columns % 64 === 0
      : !this.boxed && rows < columns;
    this.ragged = (n * this.size) % SECTOR_BYTES !== 0;
    this.down = Math.ceil(m / rows);
    this.across = Math.ceil(n / columns);
    const mirrors = symmetric && rows === columns && rows <= MOST_MIRRORED_SIDE;
    this.mirrors = mirrors && !(this.boxed && n <= rows);
    this.tiles = batch * this.down * (mirrors ? (this.down + 1) / 2 : this.across);
    this.diagonal =
      mirrors || (symmetric && this.tiles === batch) ? (batch * this.down) / this.tiles : 0;
  }

  /** Whether its tiles overlap so as to store whole sectors, as in cuda/matmul/portions.cc. */
  overlaps(splits: number): boolean {
    const { across, columns, size } = this;
    const { n, k, symmetric } = this.times.problem;
    const cheap = across >= 6 || across * columns - ((across - 1) * SECTOR_BYTES) / size >= n;
    const able = splits === 1 && !symmetric && !(this.flexible && this.turned);
    return this.ragged && across > 1 && able && cheap && k * size <= 768 && columns * size >= 256;
  }
}
