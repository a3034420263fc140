// A product whose operands are on the device: how it is run, judged and timed.
import type { Device, HostArray, Tensor } from 'batchlin';

import { owning } from '../owning.js';
import { MIB } from '../shapes.js';
import { type Effort, efforts, medianOf } from '../timing.js';
import { isGpu } from '../workload.js';
import type { Float } from './inputs.js';
import { type Tuning, underTuning } from './tuning.js';

export interface Trial {
  device: Device;
  result: { shape: number[]; dtype: Float };
  /** The calls of one pass. Each queues the product into `out`. */
  calls: ((out: Tensor, route: string | undefined) => unknown)[];
  /** The error of a sample of `result`. Throws if it is past the bound. */
  judge(result: HostArray): number;
}

export interface Outcome {
  route: string;
  error: number;
}

/** Lets `drive` queue passes into a fresh result, and then judges that. */
export function runTrial<Figures extends object>(
  trial: Trial,
  tuning: Tuning,
  drive: (queuePass: () => void) => Promise<Figures>,
): Promise<Figures & Outcome> {
  return owning(async (own) => {
    const out = own(trial.device.zeros(trial.result.shape, { dtype: trial.result.dtype }));
    let route = '-';
    const figures = await drive(() => {
      route = underTuning(tuning, () => trial.calls.forEach((call) => call(out, tuning.route)));
    });
    return { ...figures, route, error: trial.judge(await out.read()) };
  });
}

/** Several times any card's L2 cache, and enough fills to outlast the submission of a pass. */
export const BALLAST = { floats: 64 * MIB, fills: 24 };

/**
 * The median microseconds of device time for what `queuePass` queues, from a cold L2 cache. As for
 * the peer, a GPU is still flushing while the pass is submitted, so that is not timed.
 */
export async function timeCold(
  device: Device,
  queuePass: () => void,
  effort: Effort = efforts.products,
): Promise<number> {
  const fills = isGpu(device) ? BALLAST.fills : 0;
  const pass = async (): Promise<number> => {
    await device.synchronize();
    for (let i = 0; i < fills; i++) device.zeros([BALLAST.floats]).dispose();
    return device.time(queuePass);
  };
  return 1e3 * (await medianOf(pass, effort));
}

export interface Timed extends Outcome {
  /** Per call. */
  microseconds: number;
}

export function timeTrial(trial: Trial, tuning: Tuning): Promise<Timed> {
  return runTrial(trial, tuning, async (queuePass) => ({
    microseconds: (await timeCold(trial.device, queuePass)) / trial.calls.length,
  }));
}

/** Microseconds for a copy that reads half of `bytes` and writes the other half. */
export function timeCopy(device: Device, bytes: number): Promise<number> {
  return owning((own) => {
    const [from, to] = [own(device.zeros([bytes / 8])), own(device.zeros([bytes / 8]))];
    return timeCold(device, () => to.copyFrom(from));
  });
}
