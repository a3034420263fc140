// The types in which the operations' public signatures are written.
import type { DtypeOf } from '../device.js';
import type { DeviceOption } from '../devices.js';
import type { ArrayOfDtype, Dtype } from '../dtype.js';
import type { DataOf, HostArray, HostInput, HostOutput } from '../host/types.js';
import type { QuantizedArray } from '../quantised/formats.js';
import type { WatchOptions } from '../runtime/watch.js';
import type { Shape } from '../shape.js';
import type { Tensor } from '../tensor.js';
import type { Weights } from '../weights.js';

export type { Dtype, HostArray, HostInput, HostOutput, QuantizedArray, Shape, Tensor, Weights };
export type { Lease, Ring } from '../ring/ring.js';

/** An operand or a result, as far as checking and planning need it. */
export interface Described {
  readonly shape: Shape;
  readonly dtype: Dtype;
}

export type Input = HostInput | Tensor;
export type Result = HostArray | Tensor;
export type AnyWeights = Weights | QuantizedArray | Input;

/** What the functions take beside the options of the methods. */
export interface FunctionOptions extends WatchOptions {
  device?: DeviceOption;
}

/** What `explain` takes for every operation. */
export interface DescribedCall {
  /** Of the first operand. */
  shape: Shape;
  /** Of the first operand. 'float32' by default. */
  dtype?: Dtype;
  device?: DeviceOption;
}

/** Options whose `out` is required, and is or holds a ring. */
export type Into<Options, Out> = Omit<Options, 'out'> & { out: Out };

/** Options whose gate and residual count in the type of the result. */
export type Fused<Options, G, R> = Omit<Options, 'gate' | 'residual'> & { gate?: G; residual?: R };

/** The place that `out` may name for an input. */
export type OutFor<Input> = Input extends Tensor ? Tensor : HostOutput;

type WidestData<Data> = [Data] extends [Uint16Array]
  ? Uint16Array
  : [Data] extends [Uint16Array | Float32Array]
    ? Float32Array
    : Float64Array;

type TypeOf<Input> = Input extends Tensor<infer D> ? D : DtypeOf<Input>;

/** The result that has the widest type of the operands, for a union of their types. */
export type Widest<Inputs> = [Extract<Inputs, Tensor>] extends [never]
  ? HostArray<WidestData<DataOf<Inputs>>>
  : Tensor<TypeOf<Inputs>>;

/** A further result of a call, which is of the same kind as the first. */
export type Beside<First, D extends Dtype> = First extends Tensor
  ? Tensor<D>
  : HostArray<ArrayOfDtype[D]>;

/** What a function gives: the value from a Sync twin, and otherwise a promise of it. */
export type Returned<Value, Mode> = Mode extends 'sync' ? Value : Promise<Value>;
