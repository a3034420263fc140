// The accuracy contract, and the wording of a breach of it.
import { epsilon, type FloatType, Form, type Inspection } from './oracle.js';

/** The greatest ρ that each precision allows at order n, for float32 input. */
export const rhoBounds: Record<string, (n: number) => number> = {
  full: () => 32,
  float32: () => 32,
  float16: () => 2 ** 14,
  float8: (n) => (n >= 8192 ? 2 ** 18 : 2 ** 14),
};

/** The same for either type, at that type's ε. */
export function rhoBound(dtype: FloatType, precision: string, n: number): number {
  const units = precision === 'full' ? 1 : epsilon.float32 / epsilon[dtype];
  return rhoBounds[precision](n) * units;
}

const formNames: Record<number, string> = {
  [Form.Factor]: 'a finite factor',
  [Form.AllNan]: 'all NaN',
  [Form.PartlyNonFinite]: 'partly NaN or infinite',
  [Form.OtherTriangleNotZero]: 'other triangle not zero',
  [Form.DiagonalNotPositive]: 'diagonal not positive',
};

/** A factorisation's result, one entry per matrix. */
export interface Outcome extends Inspection {
  info: Int32Array;
}

/** How matrix `b` breaks the contract, if it does. */
export function breachOf(
  { info, forms, rho }: Outcome,
  b: number,
  bound: number,
  expectedInfo = 0,
): string | undefined {
  if (info[b] !== expectedInfo) return `info ${info[b]}, not ${expectedInfo}`;
  if (forms[b] !== (expectedInfo === 0 ? Form.Factor : Form.AllNan)) {
    return `info ${info[b]} but ${formNames[forms[b]]}`;
  }
  return expectedInfo !== 0 || rho[b] <= bound ? undefined : `ρ=${rho[b].toPrecision(3)}`;
}
