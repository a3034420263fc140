// Draws sizes from a seed, and keeps those whose work takes long enough to time.
import { seededUniform } from '../../test/support/families.js';
import type { Work } from '../products/group.js';
import type { Float } from '../products/inputs.js';

/** All that the cases of a group depend on. */
export interface Drawing {
  seed: number;
  kind: 'cpu' | 'cuda';
  /** Multiplies the work of every case. */
  scale: number;
}

export const BYTES: Record<Float, number> = { float16: 2, float32: 4, float64: 8 };

/** Bytes and operations in a microsecond: an H100's ceilings, and roughly those of a few cores. */
const RATES = {
  cuda: { bytes: 3e6, float16: 773e6, float32: 51e6, float64: 62e6 },
  cpu: { bytes: 3e4, float16: 2e5, float32: 2e5, float64: 1e5 },
};

export const MICROSECONDS = { least: 50, most: 2000 };
const MOST_BYTES = 2 * 2 ** 30;
const MOST_TRIES = 100_000;
const ROUND_SHARE = 0.2;
const ROUND_STEP = 16;

/** The time that the work takes at the ceiling of memory or of arithmetic, whichever binds. */
export function rooflineMicroseconds(work: Work, dtype: Float, kind: Drawing['kind']): number {
  return Math.max(work.bytes / RATES[kind].bytes, work.operations / RATES[kind][dtype]);
}

/** Gives a size from `least` to about `most`, log-uniformly. */
export type Size = (least: number, most: number) => number;

/**
 * Gives a function that calls `propose` until the roofline puts a case's work within MICROSECONDS,
 * scaled. In one case of five, sizes from 16 up are rounded to multiples of 16.
 */
export function drawer<Case extends { dtype: Float }>(
  { seed, kind, scale }: Drawing,
  workOf: (one: Case) => Work,
): (propose: (size: Size) => Case) => Case {
  const uniform = seededUniform(seed);
  return (propose) => {
    const step = uniform() < ROUND_SHARE ? ROUND_STEP : 1;
    const size: Size = (least, most) => {
      const drawn = Math.floor(least * ((most + 1) / least) ** uniform());
      return drawn < step ? drawn : step * Math.round(drawn / step);
    };
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const one = propose(size);
      const work = workOf(one);
      const time = rooflineMicroseconds(work, one.dtype, kind) / scale;
      if (time >= MICROSECONDS.least && time <= MICROSECONDS.most && work.bytes <= MOST_BYTES) {
        return one;
      }
    }
    throw new Error('No shape has the amount of work that --scale asks for');
  };
}
