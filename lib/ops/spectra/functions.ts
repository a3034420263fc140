// eigh, svd, lstsq, pinv, their kin and Sync twins, and what they and the methods take and give.
import { functionsOf } from '../../call/awaited.js';
import type { Beside, DescribedCall, Dtype, FunctionOptions } from '../../call/types.js';
import type { HostOutput, Input, Into, Lease, OutFor, Result } from '../../call/types.js';
import type { Returned, Ring, Shape, Tensor, Widest } from '../../call/types.js';
import { EIGH, EIGVALSH } from './eigh.js';
import { LSTSQ, PINV } from './lstsq.js';
import { SVD, SVDVALS } from './svd.js';

export interface SpectralSettings {
  /** Forces a route; an error if the device lacks it or it cannot take the shape. */
  route?: string;
}

export interface EighSettings extends SpectralSettings {
  /** Read the upper triangle. By default: the lower. */
  upper?: boolean;
}

export interface SvdSettings extends SpectralSettings {
  /** u is m × m and vt is n × n. By default they have min(m, n) columns and rows. */
  full?: boolean;
}

export interface PinvSettings extends SpectralSettings {
  /** Singular values up to this times the largest count as zero. By default: max(m, n) ε. */
  rcond?: number;
}

export interface LstsqSettings extends PinvSettings {
  /** The weight of ‖X‖² in what is minimised. 0 by default. */
  ridge?: number;
  /** b is [..., m], a batch of vectors. */
  vector?: boolean;
}

export interface EighResult<Values = Tensor, Vectors = Values> {
  /** [..., n], rising. */
  values: Values;
  /** [..., n, n]. Column j goes with values[j], and its entry of largest magnitude is positive. */
  vectors: Vectors;
}

export interface SvdResult<Values = Tensor, U = Values, Vt = U> {
  u: U;
  /** [..., min(m, n)], falling. */
  s: Values;
  /** In each row, the entry of largest magnitude is positive. */
  vt: Vt;
}

export interface LstsqResult<Solution = Tensor, Rank = Beside<Solution, 'int32'>> {
  solution: Solution;
  /** Per matrix of a: the number of singular values that count, or -1 for NaN or Inf. */
  rank: Rank;
}

export type EighOut<Place = Tensor> = Partial<EighResult<Place>>;
export type SvdOut<Place = Tensor> = Partial<SvdResult<Place>>;
export type LstsqOut<Place = Tensor> = Partial<LstsqResult<Place, Place>>;

export type SpectralMethodOptions<Settings, Out = Tensor> = Settings & {
  /** Receives the result, or those that it names. It is disjoint from the operands. */
  out?: Out;
};

export type SpectralOptions<Settings, Out = HostOutput | Tensor> = FunctionOptions &
  SpectralMethodOptions<Settings, Out> & {
    /** The order of the square matrices in a bare typed array. */
    n?: number;
  };

/** The options of `explain`, by operation. */
export interface ExplainSpectralOptions {
  eigh: DescribedCall & EighSettings;
  eigvalsh: DescribedCall & EighSettings;
  svd: DescribedCall & SvdSettings;
  svdvals: DescribedCall & SpectralSettings;
  /** By default b is one column for each matrix. */
  lstsq: DescribedCall & LstsqSettings & { otherShape?: Shape; otherDtype?: Dtype };
  pinv: DescribedCall & PinvSettings;
}

type Place = HostOutput | Tensor;
type ToRing<Settings, Out> = Into<SpectralOptions<Settings>, Out>;

/** A function of one result. With a ring as `out`, that is a lease on one of its slots. */
export interface Spectral<Settings, Mode = 'async'> {
  <R extends Result>(a: Input, options: ToRing<Settings, Ring<R>>): Returned<Lease<R>, Mode>;
  <A extends Input>(a: A, options?: SpectralOptions<Settings>): Returned<Widest<A>, Mode>;
}

/** With a ring as `out`, `vectors` is a lease on one of its slots. */
export interface Eigh<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    options: ToRing<EighSettings, Ring<R> | { vectors: Ring<R>; values?: OutFor<R> }>,
  ): Returned<EighResult<R, Lease<R>>, Mode>;
  <A extends Input>(
    a: A,
    options?: SpectralOptions<EighSettings, EighOut<Place>>,
  ): Returned<EighResult<Widest<A>>, Mode>;
}

/** A ring takes the result that `out` names it for. By itself it takes `u`, or `vt` if m < n. */
export interface Svd<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    options: ToRing<SvdSettings, Omit<SvdOut<OutFor<R>>, 'u'> & { u: Ring<R> }>,
  ): Returned<SvdResult<R, Lease<R>, R>, Mode>;
  <R extends Result>(
    a: Input,
    options: ToRing<SvdSettings, Omit<SvdOut<OutFor<R>>, 'vt'> & { vt: Ring<R> }>,
  ): Returned<SvdResult<R, R, Lease<R>>, Mode>;
  <R extends Result>(
    a: Input,
    options: ToRing<SvdSettings, Ring<R>>,
  ): Returned<SvdResult<R, R | Lease<R>>, Mode>;
  <A extends Input>(
    a: A,
    options?: SpectralOptions<SvdSettings, SvdOut<Place>>,
  ): Returned<SvdResult<Widest<A>>, Mode>;
}

/** With a ring as `out`, `solution` is a lease on one of its slots. */
export interface Lstsq<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    b: Input,
    options: ToRing<LstsqSettings, Ring<R> | { solution: Ring<R>; rank?: OutFor<R> }>,
  ): Returned<LstsqResult<Lease<R>>, Mode>;
  <A extends Input, B extends Input>(
    a: A,
    b: B,
    options?: SpectralOptions<LstsqSettings, LstsqOut<Place>>,
  ): Returned<LstsqResult<Widest<A | B>>, Mode>;
}

type Twins<Settings> = [Spectral<Settings>, Spectral<Settings, 'sync'>];

/** The eigenvalues and eigenvectors of symmetric matrices, of which one triangle is read. */
export const [eigh, eighSync] = functionsOf<Eigh, Eigh<'sync'>>(EIGH);

/** The eigenvalues of symmetric matrices, rising. */
export const [eigvalsh, eigvalshSync]: Twins<EighSettings> = functionsOf(EIGVALSH);

/** A = U diag(s) Vᵀ, for any m × n. */
export const [svd, svdSync] = functionsOf<Svd, Svd<'sync'>>(SVD);

/** The singular values, falling. */
export const [svdvals, svdvalsSync]: Twins<SpectralSettings> = functionsOf(SVDVALS);

/** The X of least norm that minimises ‖A X − B‖² + ridge ‖X‖², for any m × n and any rank. */
export const [lstsq, lstsqSync] = functionsOf<Lstsq, Lstsq<'sync'>>(LSTSQ);

/** The pseudo-inverse, [..., n, m]. */
export const [pinv, pinvSync]: Twins<PinvSettings> = functionsOf(PINV);
