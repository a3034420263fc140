// The group `jobs`: whole jobs by the clock, checked against the peer's answer in float64.
import type { Tensor } from 'batchlin';

import { countOf } from '../../test/support/elements.js';
import type { Work } from '../products/group.js';
import { spread } from '../products/reference.js';
import { byTheClock, efforts, medianOf } from '../timing.js';
import { BYTES, type Drawing } from './draw.js';
import { JOBS, type Normal } from './job-list.js';
import { EPSILON, readElements, worstWithin } from './sample.js';
import { timeSteps } from './steps.js';
import type { Measured, Measuring, Suite } from './suite.js';

interface JobCase {
  op: keyof typeof JOBS;
  dtype: 'float32' | 'float64';
  sizes: number[];
}

/** A CPU gets this share of a GPU's data. */
const CPU_SHARE = 1 / 16;
export const ANSWER_SAMPLES = 64;
/** In units of ε times the answer's largest element. The jobs are all well conditioned. */
const BOUND = 1024;

function cases({ kind, scale }: Drawing): JobCase[] {
  const share = scale * (kind === 'cpu' ? CPU_SHARE : 1);
  return (Object.keys(JOBS) as JobCase['op'][]).flatMap((op) => {
    const { sizes: list, fewest, growth = 1 } = JOBS[op];
    return list.flatMap(([first, ...rest]) => {
      const sizes = [Math.max(fewest, Math.round(first * share ** (1 / growth))), ...rest];
      return (['float32', 'float64'] as const).map((dtype) => ({ op, dtype, sizes }));
    });
  });
}

function work({ op, dtype, sizes }: JobCase): Work {
  const { elements, operations } = JOBS[op].work(sizes);
  return { bytes: elements * BYTES[dtype], operations };
}

async function check(
  answer: Tensor,
  { dtype }: JobCase,
  expected?: number[],
): Promise<number | undefined> {
  const values = await readElements(answer, spread(countOf(answer.shape), ANSWER_SAMPLES));
  if (!values.every(Number.isFinite)) throw new Error('the answer is not finite');
  if (!expected) return undefined;
  const unit = EPSILON[dtype] * Math.max(...expected.map(Math.abs));
  return worstWithin(
    expected.map((exact, i) => Math.abs(values[i] - exact) / unit),
    BOUND,
  );
}

async function measure(one: JobCase, { device, own, peer, steps }: Measuring): Promise<Measured> {
  const { op, dtype, sizes } = one;
  const normal: Normal = (shape, seed) => device.randn(shape, { dtype, seed });
  const inputs = device.scope(() => JOBS[op].inputs(sizes, normal)).map(own);
  const run = (): Tensor => JOBS[op].run(inputs, sizes, normal);
  const error = await check(own(device.scope(run)), one, peer?.answer);
  const pass = byTheClock(() => {
    device.scope(() => void run());
    return device.synchronize();
  });
  const microseconds = 1e3 * (await medianOf(pass, efforts.jobs));
  return { microseconds, error, ...(steps && { steps: await timeSteps(device, run) }) };
}

export const jobs: Suite<JobCase> = {
  caption: "by the clock; errors in units of ε, from the peer's answer in float64",
  routed: false,
  dropsShort: false,
  cases,
  label: ({ op, sizes }) => `${op} ${sizes.join('x')}`,
  work,
  measure,
};
