// cholesky, choleskyEx and their Sync twins.
import { functionsOf } from '../../call/awaited.js';
import type { Input, OutFor, Result } from '../../call/types.js';
import type { Lease, Ring } from '../../ring/ring.js';
import { CHOLESKY } from './op.js';
import type { CholeskyExResult, CholeskyOptions, CholeskyResult } from './types.js';
import type { ExOut, RingExOut } from './types.js';

type RingCallOptions<Out> = CholeskyOptions<Out> & { out: Out };
type Options<A> = CholeskyOptions<OutFor<A>>;
type ExOptions<A> = CholeskyOptions<ExOut<OutFor<A>>>;
type ExResult<A> = CholeskyExResult<CholeskyResult<A>>;
type ToRing<R extends Result> = RingCallOptions<Ring<R>>;
type ExToRing<R extends Result> = RingCallOptions<RingExOut<R>>;
type ExLease<R> = CholeskyExResult<Lease<R>>;

const [plain, plainSync] = functionsOf(CHOLESKY);
const [extended, extendedSync] = functionsOf(CHOLESKY, true);

/** The Cholesky factor of each matrix, as a lease on a slot of the ring `out`. */
export function cholesky<R extends Result>(a: Input, options: ToRing<R>): Promise<Lease<R>>;
/** The Cholesky factor of each matrix. Rejects with NotPositiveDefiniteError if any has none. */
export function cholesky<A extends Input>(a: A, options?: Options<A>): Promise<CholeskyResult<A>>;
export function cholesky(a: Input, options?: unknown): Promise<unknown> {
  return plain(a, options);
}

export function choleskySync<R extends Result>(a: Input, options: ToRing<R>): Lease<R>;
export function choleskySync<A extends Input>(a: A, options?: Options<A>): CholeskyResult<A>;
export function choleskySync(a: Input, options?: unknown): unknown {
  return plainSync(a, options);
}

/** As without a ring, but `factor` is a lease on one of its slots. */
export function choleskyEx<R extends Result>(a: Input, options: ExToRing<R>): Promise<ExLease<R>>;
/** Reports a matrix that has no factor in `info` instead of rejecting, and fills it with NaN. */
export function choleskyEx<A extends Input>(a: A, options?: ExOptions<A>): Promise<ExResult<A>>;
export function choleskyEx(a: Input, options?: unknown): Promise<unknown> {
  return extended(a, options);
}

export function choleskyExSync<R extends Result>(a: Input, options: ExToRing<R>): ExLease<R>;
export function choleskyExSync<A extends Input>(a: A, options?: ExOptions<A>): ExResult<A>;
export function choleskyExSync(a: Input, options?: unknown): unknown {
  return extendedSync(a, options);
}
