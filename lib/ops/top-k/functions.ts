// topK and its Sync twin, and what they and the method take and give.
import { functionsOf } from '../../call/awaited.js';
import type { Beside, DescribedCall, Dtype, FunctionOptions, HostArray } from '../../call/types.js';
import type { HostInput, HostOutput, Input, Into, Lease, Result } from '../../call/types.js';
import type { Returned, Ring, Tensor } from '../../call/types.js';
import type { TypedData } from '../../dtype.js';
import type { DataOf } from '../../host/types.js';
import type { TopKRoute } from '../../plan/top-k.js';
import { TOP_K } from './op.js';

export interface TopKResult<Values, Indices> {
  values: Values;
  indices: Indices;
}

export interface TopKMethodOptions<Out = Tensor> {
  /** Either or both. They are disjoint from each other, and tensors also from the input. */
  out?: Partial<TopKResult<Out, Out>>;
  /** With false, the k least, rising. NaN is still greatest, and ties go to the lower index. */
  largest?: boolean;
  route?: TopKRoute;
}

export interface TopKOptions<Out> extends TopKMethodOptions<Out>, FunctionOptions {}

export interface ExplainTopKOptions
  extends DescribedCall, Pick<TopKMethodOptions, 'largest' | 'route'> {
  k: number;
}

type ValuesOf<X> = HostArray<DataOf<X> extends TypedData ? DataOf<X> : Float64Array>;
type Top<Values, Mode> = Returned<TopKResult<Values, Beside<Values, 'int32'>>, Mode>;
type ToRing<R extends Result> = Into<TopKOptions<never>, Ring<R>>;

/** With a ring as `out`, `values` is a lease on one of its slots. */
export interface TopK<Mode = 'async'> {
  <R extends Result>(x: Input, k: number, options: ToRing<R>): Top<Lease<R>, Mode>;
  <D extends Dtype>(x: Tensor<D>, k: number, options?: TopKOptions<Tensor>): Top<Tensor<D>, Mode>;
  <X extends HostInput>(x: X, k: number, options?: TopKOptions<HostOutput>): Top<ValuesOf<X>, Mode>;
}

/** The k greatest along the last axis, falling. Ties go to the lower index, and NaN is greatest. */
export const [topK, topKSync] = functionsOf<TopK, TopK<'sync'>>(TOP_K);
