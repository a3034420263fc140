// Recognises the accepted forms of host input, without touching their elements.
import { types } from 'node:util';
import { DTYPES, type Dtype, type TypedData } from '../dtype.js';
import { describe, invalid } from '../errors.js';
import { checkShape, elementsOf, formatShape, isCount, type Shape } from '../shape.js';
import { refuseForeign } from './foreign.js';
import { layoutOf, rowMajorStrides } from './layout.js';

/** Where one run of the last axis lies: element i is values[start + i * step]. */
export interface Row {
  readonly values: ArrayLike<unknown>;
  readonly start: number;
  readonly step: number;
}

export interface Source {
  readonly name: string;
  readonly shape: number[];
  readonly dtype: Dtype;
  /** Whether the elements are JavaScript numbers, which have no type of their own. */
  readonly untyped: boolean;
  /** Whether they are 64-bit integers, each of which must convert exactly. */
  readonly hasBigInts?: boolean;
  /** Whether each row is an array of its own. */
  readonly nested?: boolean;
  /** Exactly the elements, where they lie row-major in a typed array. */
  readonly contiguous?: TypedData;
  /** `index` has an entry for each axis but the last. Throws if the input is ragged there. */
  row(index: Shape): Row;
}

const DTYPE_OF_ARRAY: Readonly<Record<string, Dtype | undefined>> = {
  Float32Array: 'float32',
  Float64Array: 'float64',
  Int32Array: 'int32',
  Uint16Array: 'float16',
};

const FORMS =
  'a tensor, { data, shape }, { data, dims }, nested arrays, a typed array or an object with to2DArray()';

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || types.isTypedArray(value);
}

/** How libraries label integers other than int32. */
const INTEGER_LABEL = /^(u?int(8|16|64)|uint32|uint8(c|_clamped)|bigu?int64|bool|buffer|binary)$/;

/**
 * The type of `data`. A Uint16Array is float16 only where that is `declared`. Other integers have
 * none, and pass only if they are to be converted to `target`.
 */
function dtypeOf(
  data: ArrayLike<unknown>,
  declared: unknown,
  name: string,
  target?: Dtype,
): Dtype | undefined {
  const dtype = types.isTypedArray(data) ? DTYPE_OF_ARRAY[data[Symbol.toStringTag]] : 'float64';
  // ndarray labels a plain array 'array', and stdlib 'generic'. stdlib's label may be an object.
  const label =
    declared instanceof Object ? (declared as { toString(): string }).toString() : declared;
  if (dtype === undefined || (dtype === 'float16' && declared !== dtype)) {
    const integers =
      /Int|Uint/.test((data as TypedData)[Symbol.toStringTag]) &&
      (label === undefined || INTEGER_LABEL.test(label as string));
    // Without a label, these could be the bits of the target or numbers.
    const ambiguous = dtype === target && label === undefined;
    if (integers && target && !ambiguous) return undefined;
    const expected =
      "a Float32Array, Float64Array, Int32Array, or Uint16Array with dtype 'float16'";
    const remedy = integers && !target ? '; device.upload with a dtype converts integers' : '';
    throw invalid('ERR_DTYPE', name, expected, describe(data) + remedy);
  }
  if ([undefined, dtype, 'array', 'generic'].includes(label as string)) return dtype;
  const expected = DTYPES.includes(declared as Dtype)
    ? `${describe(declared)}, as labelled`
    : 'labelled with its own type';
  throw invalid('ERR_DTYPE', name, expected, `${describe(data)} labelled ${describe(declared)}`);
}

function strided(
  name: string,
  data: ArrayLike<unknown>,
  dtype: Dtype | undefined,
  shape: number[],
  strides?: Shape,
  offset = 0,
): Source {
  const elements = elementsOf(shape);
  const untyped = dtype === undefined || Array.isArray(data);
  const dense = rowMajorStrides(shape);
  const steps = strides ?? dense;
  let contiguous: TypedData | undefined;
  if (!untyped && shape.every((size, axis) => size <= 1 || steps[axis] === dense[axis])) {
    const whole = data as TypedData;
    contiguous = whole.length === elements ? whole : whole.subarray(offset, offset + elements);
  }
  const row = (index: Shape): Row => ({
    values: data,
    start: index.reduce((sum, at, axis) => sum + at * steps[axis], offset),
    step: steps.at(-1) ?? 1,
  });
  const hasBigInts = dtype === undefined && typeof data[0] === 'bigint';
  return { name, shape, dtype: dtype ?? 'float64', untyped, hasBigInts, contiguous, row };
}

function fromShaped(value: Record<string, unknown>, name: string, target?: Dtype): Source {
  const { data } = value;
  if (!isList(data)) {
    throw invalid('ERR_DTYPE', `${name}.data`, 'a typed array or an array', describe(data));
  }
  const key = value.shape === undefined && value.dims !== undefined ? 'dims' : 'shape';
  const shape = checkShape(value[key], `${name}.${key}`);
  const dtype = dtypeOf(data, key === 'dims' ? value.type : value.dtype, `${name}.data`, target);
  const layout = layoutOf(value, data, shape, name);
  return strided(name, data, dtype, shape, layout?.strides, layout?.offset);
}

function fromNested(value: ArrayLike<unknown>, name: string): Source {
  const MOST_AXES = 32;
  const sizes: number[] = [];
  for (let level: unknown = value; isList(level); level = level[0]) {
    if (sizes.push(level.length) > MOST_AXES) {
      throw invalid('ERR_SHAPE', name, `nested at most ${MOST_AXES} deep`, 'deeper nesting');
    }
  }
  const shape = checkShape(sizes, name);
  const row = (index: Shape): Row => {
    let level: unknown = value;
    for (let axis = 0; ; axis++) {
      if (!isList(level) || level.length !== shape[axis]) {
        const path = name + index.slice(0, axis).reduce((text, at) => `${text}[${at}]`, '');
        throw invalid('ERR_SHAPE', path, `an array of length ${shape[axis]}`, describe(level));
      }
      if (axis === index.length) return { values: level, start: 0, step: 1 };
      level = level[index[axis]];
    }
  };
  return { name, shape, dtype: 'float64', untyped: true, nested: true, row };
}

function fromMatrix(value: Record<string, unknown>, name: string): Source {
  const { rows, columns } = value;
  const matrix = value as { getRow?: (row: number) => number[]; to2DArray(): unknown };
  // to2DArray() copies a whole matrix in one go, which a large one must not do to the event loop.
  if (isCount(rows) && isCount(columns) && typeof matrix.getRow === 'function') {
    const getRow = matrix.getRow.bind(matrix);
    const row = ([at]: Shape): Row => ({ values: getRow(at), start: 0, step: 1 });
    return { name, shape: checkShape([rows, columns], name), dtype: 'float64', untyped: true, row };
  }
  const nested = matrix.to2DArray();
  if (isList(nested)) return fromNested(nested, name);
  throw invalid('ERR_SHAPE', `${name}.to2DArray()`, 'nested arrays', describe(nested));
}

/** What a bare typed array lacks. */
export interface Bare {
  shape(length: number): Shape;
  /** 'float16' lets a Uint16Array through. */
  readonly dtype?: Dtype;
}

const AS_VECTOR: Bare = { shape: (length) => [length] };

/** With a `target`, the type to which it will be converted, it may be any array of integers. */
export function toSource(value: unknown, name: string, bare = AS_VECTOR, target?: Dtype): Source {
  if (Array.isArray(value)) return fromNested(value, name);
  if (types.isTypedArray(value)) {
    const half = bare.dtype === 'float16' && types.isUint16Array(value);
    const dtype = dtypeOf(value, half ? 'float16' : undefined, name, target);
    const shape = checkShape(bare.shape(value.length), `the shape of ${name}`);
    if (elementsOf(shape) === value.length) return strided(name, value, dtype, shape);
    const expected = `of length ${elementsOf(shape)} for shape ${formatShape(shape)}`;
    throw invalid('ERR_SHAPE', name, expected, describe(value));
  }
  if (typeof value === 'object' && value !== null) {
    const object = value as Record<string, unknown>;
    if (typeof object.to2DArray === 'function') return fromMatrix(object, name);
    if (!ArrayBuffer.isView(object.data)) refuseForeign(object, name);
    if ('data' in object) return fromShaped(object, name, target);
    if (typeof object.readSync === 'function' && 'device' in object) {
      throw invalid(
        'ERR_DTYPE',
        name,
        'host data, such as `await tensor.read()` gives',
        'a tensor',
      );
    }
  }
  throw invalid('ERR_DTYPE', name, FORMS, describe(value));
}

export function checkOrder(n: unknown): number | undefined {
  if (n === undefined || isCount(n)) return n;
  throw invalid('ERR_OPTION', 'n', 'a non-negative integer', describe(n));
}

/** The shape of a bare typed array that holds n × n matrices. */
export function shapeOfMatrices(length: number, n: number, name: string): Shape {
  if (length === 0) return [0, n, n];
  if (length % (n * n) === 0) return [length / (n * n), n, n];
  const expected = `of a length divisible by n² = ${n * n}`;
  throw invalid('ERR_SHAPE', name, expected, `length ${length}`);
}

/** Option `n` is for bare typed arrays, but must not contradict any other input. */
export function requireOrder(shape: Shape, n: number | undefined, name: string): void {
  if (n === undefined || (shape.at(-1) === n && shape.at(-2) === n)) return;
  throw invalid('ERR_SHAPE', name, `of shape [..., ${n}, ${n}], as n says`, formatShape(shape));
}
