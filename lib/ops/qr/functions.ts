// qr and its Sync twin, and what they and the method take and give.
import { functionsOf } from '../../call/awaited.js';
import type { DescribedCall, FunctionOptions, HostOutput, Input } from '../../call/types.js';
import type { Into, Lease, OutFor, Result, Returned, Ring } from '../../call/types.js';
import type { Tensor, Widest } from '../../call/types.js';
import type { QrMode, QrRoute } from '../../plan/qr-types.js';
import { QR } from './op.js';

export interface QrSettings<Mode extends QrMode = QrMode> {
  /**
   * With k = min(m, n): 'reduced', the default, gives q of m × k and r of k × n; 'complete' gives
   * q of m × m and r of m × n; 'r' gives only the reduced r.
   */
  mode?: Mode;
  /** Forces a route; an error if the device lacks it or it cannot take the shape. */
  route?: QrRoute;
}

/** `q` has orthonormal columns. `r` is upper triangular, and its diagonal is not negative. */
export type QrResult<Q = Tensor, R = Q, Mode extends QrMode = 'reduced'> = Mode extends 'r'
  ? { r: R }
  : { q: Q; r: R };

export interface QrMethodOptions<
  Mode extends QrMode = QrMode,
  Out = Tensor,
> extends QrSettings<Mode> {
  /** Receives the results that it names. They are disjoint from each other and from `a`. */
  out?: Partial<QrResult<Out, Out, Mode>>;
}

export interface QrOptions<Mode extends QrMode = QrMode, Out = HostOutput | Tensor>
  extends QrMethodOptions<Mode, Out>, FunctionOptions {
  /** The order of the square matrices in a bare typed array. */
  n?: number;
}

export interface ExplainQrOptions extends DescribedCall, QrSettings {}

/** A ring takes the result that `out` names it for. By itself it takes the larger, or else `q`. */
export interface Qr<Twin = 'async'> {
  <R extends Result, Mode extends QrMode = 'reduced'>(
    a: Input,
    options: Into<QrOptions<Mode>, { q: Ring<R>; r?: OutFor<R> }>,
  ): Returned<QrResult<Lease<R>, R, Mode>, Twin>;
  <R extends Result, Mode extends QrMode = 'reduced'>(
    a: Input,
    options: Into<QrOptions<Mode>, { q?: OutFor<R>; r: Ring<R> }>,
  ): Returned<QrResult<R, Lease<R>, Mode>, Twin>;
  <R extends Result, Mode extends QrMode = 'reduced'>(
    a: Input,
    options: Into<QrOptions<Mode>, Ring<R>>,
  ): Returned<Mode extends 'r' ? { r: Lease<R> } : QrResult<R | Lease<R>>, Twin>;
  <A extends Input, Mode extends QrMode = 'reduced'>(
    a: A,
    options?: QrOptions<Mode>,
  ): Returned<QrResult<Widest<A>, Widest<A>, Mode>, Twin>;
}

/** A = Q R, for any m × n. A matrix with NaN or Inf gives NaN, and does not reject. */
export const [qr, qrSync] = functionsOf<Qr, Qr<'sync'>>(QR);
