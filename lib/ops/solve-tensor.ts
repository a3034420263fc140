// The solves as methods of a tensor.
import { checkOptions } from '../options.js';
import type { SolveOp } from '../plan/solve-types.js';
import type { Tensor } from '../tensor.js';
import { requireCapturable, splitOutAs } from './cholesky-options.js';
import { queueFactorCall } from './factor-run.js';
import { solveOp } from './solve-job.js';
import type { SpdExResult } from './solve-options.js';

export function queueSolve(
  name: SolveOp,
  inputs: [Tensor, ...unknown[]],
  options: unknown,
): Tensor {
  const op = solveOp(name);
  const raw = checkOptions(options, [...op.settings, 'out'], `tensor.${name}`);
  return queueFactorCall(op, inputs, raw, { result: raw.out })[0];
}

export function queueSolveSpd(a: Tensor, b: unknown, options: unknown): SpdExResult {
  const op = solveOp('solveSpd');
  const raw = checkOptions(options, [...op.settings, 'out'], 'tensor.solveSpdEx');
  requireCapturable(raw);
  const [solution, info] = queueFactorCall(op, [a, b], raw, splitOutAs('solution', raw.out));
  return { solution, info: info as Tensor<'int32'> };
}
