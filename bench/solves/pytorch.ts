// PyTorch's times for the solves.
import type { Context } from '../context.js';
import { BALLAST } from '../products/trial.js';
import { type Outcomes, outcomesOf } from '../pytorch.js';
import { type Effort, efforts } from '../timing.js';
import type { Problem, Time } from './problem.js';

interface PeerSetting {
  effort: Effort;
  ballast: typeof BALLAST;
  /** A backward error past this, in units of ε, is a wrong result. */
  bound: number;
}

/** The peer is not held to batchlin's bound, only to having solved the system. */
const setting: PeerSetting = { effort: efforts.products, ballast: BALLAST, bound: 1024 };

export type PyTorchOutcomes = Outcomes<Time>;

export function askPyTorch(context: Context, problems: Problem[]): Promise<PyTorchOutcomes> {
  return outcomesOf(context, 'solves/time_solves.py', setting, problems);
}
