// cholesky, choleskyEx and their Sync twins, each for host data or a tensor.
import { requirePaired } from '../labels.js';
import { checkOptions } from '../options.js';
import { Ring, type Lease } from '../ring/ring.js';
import { twins, type Steps } from '../runtime/steps.js';
import { WATCH_NAMES } from '../runtime/watch.js';
import { isTensor } from '../tensor.js';
import { onHost, withJitter } from './cholesky-host.js';
import {
  SETTING_NAMES,
  splitOut,
  type CholeskyExResult,
  type CholeskyOptions,
  type CholeskyResult,
  type ExOut,
  type OutFor,
} from './cholesky-options.js';
import {
  leaseFactor,
  leaseFactorAndReport,
  namesRing,
  type RingCallOptions,
  type RingExOut,
} from './cholesky-ring.js';
import { onTensor } from './cholesky-tensor.js';
import { requirePositiveDefinite } from './cholesky-verdict.js';
import type { Input, Result } from './types.js';

const FUNCTION_OPTIONS = [...SETTING_NAMES, ...WATCH_NAMES, 'out', 'device', 'n'];

function* factorOrFail(a: unknown, options?: unknown): Steps<unknown> {
  const raw = checkOptions(options, FUNCTION_OPTIONS, 'cholesky');
  requirePaired(a);
  if (raw.out instanceof Ring) return yield* leaseFactor(a, raw);
  if (isTensor(a)) {
    const { factor, info, jitter } = yield* onTensor(a, raw, { factor: raw.out }, true);
    info.dispose();
    jitter.dispose();
    return factor;
  }
  const { factor, info } = yield* onHost(a, raw, { factor: raw.out });
  yield* requirePositiveDefinite(info.data as Int32Array);
  return factor;
}

function* factorAndReport(a: unknown, options?: unknown): Steps<unknown> {
  const raw = checkOptions(options, FUNCTION_OPTIONS, 'choleskyEx');
  requirePaired(a);
  if (namesRing(raw.out)) return yield* leaseFactorAndReport(a, raw);
  if (isTensor(a)) return yield* onTensor(a, raw, splitOut(raw.out), false);
  return yield* withJitter(yield* onHost(a, raw, splitOut(raw.out)));
}

type Options<A> = CholeskyOptions<OutFor<A>>;
type ExOptions<A> = CholeskyOptions<ExOut<OutFor<A>>>;
type ExResult<A> = CholeskyExResult<CholeskyResult<A>>;
type ToRing<R extends Result> = RingCallOptions<Ring<R>>;
type ExToRing<R extends Result> = RingCallOptions<RingExOut<R>>;
type ExLease<R> = CholeskyExResult<Lease<R>>;

const [plain, plainSync] = twins(factorOrFail);
const [extended, extendedSync] = twins(factorAndReport);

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
