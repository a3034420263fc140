// topK and its Sync twin, and what they and the method take and give.
import { functionsOf } from '../../call/awaited.js';
import type { Beside, FunctionOptions, Input, Result, Returned } from '../../call/types.js';
import type { Dtype, TypedData } from '../../dtype.js';
import type { DataOf, HostArray, HostInput, HostOutput } from '../../host/types.js';
import type { TopKRoute } from '../../plan/top-k.js';
import type { Lease, Ring } from '../../ring/ring.js';
import type { Shape } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { TOP_K } from './op.js';

export interface TopKResult<Values, Indices> {
  values: Values;
  indices: Indices;
}

export interface TopKMethodOptions<Out = Tensor> {
  /** Either or both. They are disjoint from each other, and tensors also from the input. */
  out?: Partial<TopKResult<Out, Out>>;
  route?: TopKRoute;
}

export interface TopKOptions<Out> extends TopKMethodOptions<Out>, FunctionOptions {}

export interface ExplainTopKOptions extends Pick<TopKOptions<never>, 'device' | 'route'> {
  shape: Shape;
  /** 'float32' by default. */
  dtype?: Dtype;
  k: number;
}

type ValuesOf<X> = HostArray<DataOf<X> extends TypedData ? DataOf<X> : Float64Array>;
type Top<Values, Mode> = Returned<TopKResult<Values, Beside<Values, 'int32'>>, Mode>;
type ToRing<R extends Result> = Omit<TopKOptions<never>, 'out'> & { out: Ring<R> };

/** With a ring as `out`, `values` is a lease on one of its slots. */
export interface TopK<Mode = 'async'> {
  <R extends Result>(x: Input, k: number, options: ToRing<R>): Top<Lease<R>, Mode>;
  <D extends Dtype>(x: Tensor<D>, k: number, options?: TopKOptions<Tensor>): Top<Tensor<D>, Mode>;
  <X extends HostInput>(x: X, k: number, options?: TopKOptions<HostOutput>): Top<ValuesOf<X>, Mode>;
}

const functions = functionsOf(TOP_K) as [TopK, TopK<'sync'>];

/** The k greatest along the last axis, falling. Ties go to the lower index, and NaN is greatest. */
export const topK = functions[0];
export const topKSync = functions[1];
