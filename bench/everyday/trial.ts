// Times a call of a tensor method, and holds a sample of its result to a bound.
import type { Tensor } from 'batchlin';

import type { Float } from '../products/inputs.js';
import { missOf, workingEpsilon, worstWithin } from './sample.js';
import { type Measured, type Measuring, timeCall } from './suite.js';

/** In units of ε times an element's scale. A sum of more than 256 terms may have √terms. */
const BOUND = 16;

/** An element, what it should be, and the magnitude that its error is measured against. */
export interface Sampled {
  value: number;
  exact: number;
  scale: number;
}

export interface Trial {
  call(out?: Tensor): Tensor;
  sample(result: Tensor): Promise<Sampled[]>;
  /** Of each element's sum. */
  terms?: number;
}

export type Normal = (shape: number[], seed: number) => Tensor;

export function normalOf(dtype: Float, { device, own }: Measuring): Normal {
  return (shape, seed) => own(device.randn(shape, { dtype, seed }));
}

export async function measureTrial(
  trial: Trial,
  dtype: Float,
  measuring: Measuring,
): Promise<Measured> {
  const out = measuring.own(trial.call());
  const microseconds = await timeCall(measuring.device, () => trial.call(out));
  const errors = (await trial.sample(out)).map(({ value, exact, scale }) => {
    // What has no scale is a copy or an index, and must be exact.
    const miss = scale === 0 ? Math.abs(value - exact) : missOf(value, exact, dtype);
    return miss === 0 ? 0 : miss / (workingEpsilon(dtype) * scale);
  });
  return { microseconds, error: worstWithin(errors, Math.max(BOUND, Math.sqrt(trial.terms ?? 1))) };
}
