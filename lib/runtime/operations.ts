// The arguments of each operation of native/ops, and the one form in which they cross to
// native/binding/bind.h. An enumeration crosses as its index.
import type { TypedData } from '../dtype.js';
import type { Tensor } from '../tensor.js';
import type { Ticket, WatchCell } from './addon.js';
import type { Call } from './queue.js';

/** Something for each batch axis. */
type Axes<T> = readonly T[];
type Batch = [rank: number, sizes: Axes<number>];
type Optional<T extends unknown[]> = [given: false] | [given: true, ...T];
type Matrices = [batch: number, n: number, dtype: number];

export type FactoringArguments = [
  route: number,
  precision: number,
  resident: boolean,
  hopper: boolean,
  cublasLt: boolean,
  tensorCores: boolean,
  panelTiles: number,
  groupSize: number,
  int8Tiles: number,
  /** No tries turn it off. */
  jitter: [tries: number, start: number, factor: number],
  /** Negative for no check. */
  symmetryTolerance: number,
];

export type ConditionArguments = [minRcond: number, probeRoute: number];

export type LuArguments = [
  route: number,
  stripRows: number,
  stripThreads: number,
  sharedRows: number,
  mostBlocks: number,
  panelWidth: number,
  outerWidth: number,
  batch: number,
  tensorCores: boolean,
  looksAhead: boolean,
];

type Systems = [
  n: number,
  k: number,
  ...Batch,
  varies: readonly Axes<boolean>[],
  dtype: number,
  solveRoute: number,
];

export type WeightsArguments = [format: number, n: number, k: number, promoted: boolean];

export type LayoutArguments = [dtype: number, row: number, column: number, batch: Axes<number>];

export type ProductArguments =
  [quantised: true, Operations['linear']] | [quantised: false, Operations['matmul']];

/** `runRows` is 0 for packed weights. Otherwise they are GGUF blocks on the host. */
export type StackArguments =
  | [quantised: true, WeightsArguments, stride: number, runRows: number]
  | [quantised: false, dtype: number];

export type StridedArguments =
  | [strides: Axes<number>, isTensor: true, dtype: number, elements: number]
  | [strides: Axes<number>, isTensor: false, value: number];

/** The plan is a route on the CPU, and on a GPU what its planner lists. */
export type SpectralArguments = [dtype: number, plan: readonly (number | boolean)[]];

export type ResidualArguments = Optional<[dtype: number, oneRow: boolean, oneColumn: boolean]>;

export interface Operations {
  checkSymmetric: [...Matrices, tolerance: number];
  cholesky: [...Matrices, upper: boolean, FactoringArguments];
  logDet: [...Matrices, onlyDiagonals: boolean];
  update: [
    n: number,
    k: number,
    ...Batch,
    varies: readonly Axes<boolean>[],
    dtype: number,
    upper: boolean,
    downdate: boolean,
    route: number,
  ];
  pivoted: [
    ...Matrices,
    maxRank: number,
    tolerance: number,
    upper: boolean,
    checkFinite: boolean,
    plan: [route: number, threads: number, blocks: number],
  ];
  segments: [
    sizes: [groups: number, rows: number, width: number],
    dtype: number,
    square: boolean,
    other: Optional<[width: number]>,
    weights: boolean,
    indices: Optional<[xRows: number]>,
    sides: Optional<[ridge: number]>,
    plan: [route: number, pieceRows: number, lanes: readonly number[], tile: readonly number[]],
  ];
  solve: [
    kind: number,
    n: number,
    k: number,
    ...Batch,
    varies: readonly Axes<boolean>[],
    dtype: number,
    upper: boolean,
    system: number,
    route: number,
    groupSize: number,
    FactoringArguments | [],
    ConditionArguments | [],
  ];
  lu: [...Matrices, LuArguments];
  luSolve: [...Systems, transposed: boolean];
  general: [
    kind: number,
    ...Systems,
    groupSize: number,
    ConditionArguments,
    LuArguments,
    fused: boolean,
  ];
  matmul: [
    m: number,
    n: number,
    k: number,
    ...Batch,
    dtype: number,
    a: LayoutArguments,
    gate: Optional<[LayoutArguments]>,
    b: LayoutArguments,
    residual: Optional<[LayoutArguments]>,
    byRows: boolean,
    paired: boolean,
    alpha: number,
    beta: number,
    activation: number,
    symmetric: boolean,
    route: number,
    precision: number,
    hopper: boolean,
    cublasLt: boolean,
    tensorCores: boolean,
    groupSize: number,
    tileRows: number,
    tileColumns: number,
    splits: number,
  ];
  linear: [
    WeightsArguments,
    runRows: number,
    paired: boolean,
    m: number,
    xDtype: number,
    gate: Optional<[dtype: number]>,
    residual: ResidualArguments,
    dtype: number,
    activation: number,
    route: number,
    hopper: boolean,
    cublasLt: boolean,
    tokens: number,
    splits: number,
  ];
  /** From GGUF blocks on the host into the device's layout. */
  packWeights: [WeightsArguments, experts: number, stride: number, runRows: number];
  convertBlocks: [quantise: boolean, WeightsArguments];
  feedForward: [fused: boolean, gap: number, tokensPerItem: number, products: ProductArguments[]];
  router: [
    tokens: number,
    d: number,
    experts: number,
    topK: number,
    xDtype: number,
    routerDtype: number,
    scale: Optional<[dtype: number]>,
    eps: number,
    normalize: boolean,
  ];
  experts: [
    sizes: [tokens: number, experts: number, topK: number],
    sides: [inputs: number, width: number, outputs: number],
    xDtype: number,
    hasUp: boolean,
    stacks: StackArguments[],
    residual: ResidualArguments,
    dtype: number,
    activation: number,
    plan: [route: number, hopper: boolean, fused: boolean, tokens: number, groupSize: number],
  ];
  qr: [batch: number, m: number, mode: number, n: number, dtype: number, plan: number[]];
  topK: [rows: number, width: number, k: number, dtype: number, largest: boolean];
  eigh: [batch: number, n: number, upper: boolean, vectors: boolean, SpectralArguments];
  svd: [batch: number, m: number, n: number, vectors: boolean, full: boolean, SpectralArguments];
  lstsq: [
    m: number,
    n: number,
    k: number,
    ...Batch,
    varies: readonly Axes<boolean>[],
    rcond: number,
    ridge: number,
    SpectralArguments,
  ];
  pinv: [batch: number, m: number, n: number, rcond: number, SpectralArguments];
  /** The result comes first among the operands. */
  map: [op: number, ...Batch, operands: StridedArguments[]];
  /** The operands are x and the indices. */
  gather: [length: number, step: number, ...Batch, operands: StridedArguments[]];
  join: [dtype: number, rows: number, pitch: number, left: number, count: number, widths: number[]];
  softmax: [sizes: Axes<number>, dtype: number];
  cumsum: Operations['softmax'];
  reduce: [
    op: number,
    length: number,
    eps: number,
    steps: number[],
    ...Batch,
    operands: StridedArguments[],
  ];
}

export type Launch = { [Name in keyof Operations]: [Name, Operations[Name]] }[keyof Operations];

export type HostMemory = TypedData | Uint8Array;

export type InBuffer = readonly [handle: number, offset: number];

/** Where an operand is, if it is given. A host array has exactly its size. */
export type Place = InBuffer | HostMemory | undefined;

/** Share of native/ops/perform.h. */
export type Share = [
  first: number,
  count: number,
  chunkItems: number,
  grain: number,
  fresh: number,
];

export type NativeOperations = Record<
  keyof Operations,
  (
    reported: boolean,
    words: Float64Array,
    count: number,
    watch: WatchCell | undefined,
    ...arrays: HostMemory[]
  ) => Ticket
>;

export function placeOf(tensor: Tensor): InBuffer {
  return [tensor.storage().handle, tensor.offset];
}

type Word = number | boolean | readonly Word[];

// As in native/binding/bind.cc.
const ABSENT = 0;
const NEXT_ARRAY = -1;

/** The addon reads these several times faster than arguments, and is done when it returns. */
const words = new Float64Array(512);

function put(list: readonly Word[], at: number): number {
  for (let index = 0; index < list.length; index++) {
    const word = list[index];
    if (typeof word === 'object') at = put(word, at);
    else words[at++] = typeof word === 'number' ? word : word ? 1 : 0;
  }
  return at;
}

function putPlaces(places: readonly Place[], arrays: HostMemory[], at: number): number {
  words[at++] = places.length;
  for (const place of places) {
    if (!place) words[at++] = ABSENT;
    else if (!ArrayBuffer.isView(place)) {
      words[at++] = place[0];
      words[at++] = place[1];
    } else {
      words[at++] = NEXT_ARRAY;
      arrays.push(place);
    }
  }
  return at;
}

/** Without a `share`, it is of all the items, and any host data crosses whole. */
export function nativeCall(
  [name, list]: Launch,
  outputs: readonly Place[],
  inputs: readonly Place[],
  share?: Share,
  cell?: WatchCell,
): Call {
  return (native, reported) => {
    const arrays: HostMemory[] = [];
    let count = put(list, 0);
    words[count++] = share ? 1 : 0;
    if (share) count = put(share, count);
    count = putPlaces(inputs, arrays, putPlaces(outputs, arrays, count));
    if (arrays.length === 0) return native[name](reported, words, count, cell);
    return native[name](reported, words, count, cell, ...arrays);
  };
}
