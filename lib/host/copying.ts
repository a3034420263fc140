// Copies host data into the dense form that the addon takes, in slices between which the event loop
// can turn.
import { allocate, CLEARED_UP_TO_BYTES, sizeOf, type Dtype, type TypedData } from '../dtype.js';
import { describe, invalid } from '../errors.js';
import { PAUSE, type Steps } from '../runtime/steps.js';
import { elementsOf, formatShape, type Shape } from '../shape.js';
import { fromFloat16, toFloat16 } from './float16.js';
import type { Row, Source } from './source.js';

const SLICE_MILLISECONDS = 1;
/** Elements between two looks at the clock. */
const RUN = 16384;
/** What finding a row costs, in elements. */
export const ROW_COST = 16;

export class Pacer {
  #work = 0;
  #since = performance.now();

  /** Counts work, and says whether the slice is over. */
  due(elements: number): boolean {
    if ((this.#work += elements) < RUN) return false;
    this.#work = 0;
    return performance.now() - this.#since >= SLICE_MILLISECONDS;
  }

  *pause(): Steps<void> {
    yield PAUSE;
    this.#since = performance.now();
  }
}

/** Shrinking a resizable buffer unmaps its pages, so no other thread may be given one. */
export function isResizable(data: ArrayBufferView): boolean {
  return (data.buffer as { resizable?: boolean }).resizable === true;
}

/** The source's own memory, if the addon can borrow it as `dtype`. */
export function borrow(source: Source, dtype: Dtype): TypedData | undefined {
  const { contiguous } = source;
  return contiguous && source.dtype === dtype && !isResizable(contiguous) ? contiguous : undefined;
}

/** `out`, if the addon can write to it directly. */
export function lendable(out: TypedData | undefined): TypedData | undefined {
  return out && !isResizable(out) ? out : undefined;
}

/** Refuses an array that has been detached or resized since it was checked. */
export function requireLength(data: TypedData, length: number, name: string): void {
  if (data.length === length) return;
  const expected = `of length ${length} until the call ends`;
  throw invalid('ERR_SHAPE', name, expected, `length ${data.length}`);
}

/** A copy between arrays of one length. Either may be resizable. */
export function* copyInSlices<Data extends TypedData | Uint8Array>(
  to: Data,
  from: Data,
  name: string,
): Steps<void> {
  const length = Math.max(to.length, from.length);
  const pacer = new Pacer();
  for (let start = 0; start < length; start += RUN) {
    const shortest = Math.min(to.length, from.length);
    if (shortest < length) {
      const expected = `of length ${length} until the call ends`;
      throw invalid('ERR_SHAPE', name, expected, `length ${shortest}`);
    }
    to.set(from.subarray(start, Math.min(start + RUN, length)), start);
    if (pacer.due(RUN)) yield* pacer.pause();
  }
}

export function* zeroInSlices(data: TypedData): Steps<void> {
  const pacer = new Pacer();
  for (let start = 0; start < data.length; start += RUN) {
    data.fill(0, start, start + RUN);
    if (pacer.due(RUN)) yield* pacer.pause();
  }
}

/** Zeroed host memory. What the allocator would clear in one go is cleared in slices. */
export function* zeros(dtype: Dtype, length: number): Steps<TypedData> {
  if (length <= RUN || length * sizeOf(dtype) > CLEARED_UP_TO_BYTES) return allocate(dtype, length);
  const data = allocate(dtype, length, 'overwritten');
  yield* zeroInSlices(data);
  return data;
}

const ROUNDINGS: Record<Dtype, (value: number) => number> = {
  float64: (value) => value,
  float32: Math.fround,
  float16: (value) => fromFloat16(toFloat16(value)),
  int32: (value) => value | 0,
};

/** Undefined if the type cannot hold it exactly. */
function exactly(integer: bigint, dtype: Dtype): number | undefined {
  const nearest = Number(integer);
  if (ROUNDINGS[dtype](nearest) !== nearest) return undefined;
  return Number.isSafeInteger(nearest) || BigInt(nearest) === integer ? nearest : undefined;
}

/** Writes columns [begin, end) of a row at `to[at + column]`. Gives the first that it cannot, or -1. */
function convertRun(
  { values, start, step }: Row,
  { dtype: from, hasBigInts }: Source,
  to: TypedData,
  dtype: Dtype,
  at: number,
  begin: number,
  end: number,
): number {
  const decode = from === 'float16' && dtype !== 'float16';
  const encode = from !== 'float16' && dtype === 'float16';
  const integral = dtype === 'int32';
  for (let column = begin; column < end; column++) {
    const stored = values[start + column * step];
    const element = hasBigInts ? exactly(stored as bigint, dtype) : stored;
    if (typeof element !== 'number') return column;
    const value = decode ? fromFloat16(element) : element;
    if (integral && (value | 0) !== value) return column;
    to[at + column] = encode ? toFloat16(value) : value;
  }
  return -1;
}

export function refuseElement(source: Source, index: Shape, element: unknown, dtype: Dtype): never {
  const name = `element ${formatShape(index)} of ${source.name}`;
  const number = source.hasBigInts ? `an integer that ${dtype} holds exactly` : 'a number';
  const expected = dtype === 'int32' ? 'a 32-bit integer' : number;
  const code = Array.isArray(element) ? 'ERR_SHAPE' : 'ERR_DTYPE';
  throw invalid(code, name, expected, describe(element));
}

/** Fills `to`, whose type is `dtype`, with the source's elements in row-major order. */
export function* copyDense(to: TypedData, dtype: Dtype, source: Source): Steps<void> {
  const { shape, contiguous } = source;
  const widens = dtype === 'float32' || dtype === 'float64';
  if (contiguous && (source.dtype === dtype || (widens && source.dtype !== 'float16'))) {
    return yield* copyInSlices(to, contiguous, source.name);
  }

  // Only nested arrays can be ragged, and they have every row that their shape says.
  if (elementsOf(shape) === 0 && !source.nested) return;

  const columns = shape.at(-1) ?? 1;
  const index = shape.slice(0, -1).fill(0);
  const rows = elementsOf(shape.slice(0, -1));
  const pacer = new Pacer();
  for (let done = 0; done < rows; done++) {
    const row = source.row(index);
    for (let begin = 0; begin === 0 || begin < columns; begin += RUN) {
      const end = Math.min(begin + RUN, columns);
      const bad = convertRun(row, source, to, dtype, done * columns, begin, end);
      if (bad >= 0) {
        refuseElement(source, [...index, bad], row.values[row.start + bad * row.step], dtype);
      }
      if (pacer.due(end - begin + ROW_COST)) yield* pacer.pause();
    }
    for (let axis = index.length - 1; axis >= 0 && ++index[axis] === shape[axis]; axis--) {
      index[axis] = 0;
    }
  }
}

export function* denseCopyOf(source: Source, dtype: Dtype): Steps<TypedData> {
  const data = allocate(dtype, elementsOf(source.shape), 'overwritten');
  yield* copyDense(data, dtype, source);
  return data;
}
