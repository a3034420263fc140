// The forms that data takes on the host.
import type { Dtype, TypedData } from '../dtype.js';

/** Row-major; leading axes are the batch. Results carry `dtype` only when it is 'float16'. */
export interface HostArray<Data extends TypedData = TypedData> {
  data: Data;
  shape: number[];
  dtype?: Dtype;
}

/** A HostArray, or an ndarray, whose strides are honoured. */
export interface ShapedData<Data = TypedData | readonly number[]> {
  readonly data: Data;
  readonly shape: readonly number[];
  readonly stride?: readonly number[];
  readonly offset?: number;
  readonly dtype?: string;
}

/** An array or view of numpy-ts or stdlib, whose own types do not say what `data` holds. */
export interface StridedData {
  readonly data: { readonly length: number };
  readonly shape: ArrayLike<number>;
  /** In elements. */
  readonly strides: ArrayLike<number>;
  readonly offset?: number;
}

/** A tensor of onnxruntime. */
export interface DimsData<Data = TypedData | readonly number[]> {
  readonly data: Data;
  readonly dims: readonly number[];
  readonly type?: string;
}

export type NestedArray = readonly number[] | readonly (NestedArray | TypedData)[];

/** A matrix of ml-matrix. */
export interface MatrixLike {
  to2DArray(): NestedArray;
}

export type HostInput = TypedData | ShapedData | StridedData | DimsData | NestedArray | MatrixLike;

type Integers =
  | Int8Array
  | Uint8Array
  | Uint8ClampedArray
  | Int16Array
  | Uint16Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array;

/** What `upload` takes beside host input, if it is given a type to convert to. */
export type IntegerInput = Integers | ShapedData<Integers> | DimsData<Integers>;

/** Host memory that a result can be written to. */
export type HostOutput = TypedData | ShapedData<TypedData> | StridedData | DimsData<TypedData>;

/** The elements of a host input. */
export type DataOf<Input> = Input extends { readonly data: infer Data } ? Data : Input;

type FloatOf<Data> = Data extends Float32Array ? Float32Array : Float64Array;

/** The host array that a floating-point operation gives for an input. */
export type HostResult<Input> = HostArray<FloatOf<DataOf<Input>>>;
