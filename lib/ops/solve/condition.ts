// The option minRcond, which solveSpd shares with the solves of general matrices.
import { describe, invalid } from '../../errors.js';
import { planProbes } from '../../plan/condition.js';
import { SOLVE_ROUTES } from '../../plan/solve-types.js';
import type { DeviceFacts } from '../../plan/types.js';
import type { ConditionArguments } from '../../runtime/operations.js';
import { switches } from '../../switches.js';

export function checkMinRcond(value: unknown): number {
  if (value === undefined) return 0;
  if (typeof value === 'number' && value >= 0 && value <= 1) return value;
  throw invalid('ERR_OPTION', 'minRcond', 'a number from 0 to 1', describe(value));
}

/** Without `problem`, nothing is estimated. */
export function conditionArguments(
  minRcond: number,
  problem: Parameters<typeof planProbes>[0] | false,
  facts: DeviceFacts,
): ConditionArguments {
  return [minRcond, problem ? SOLVE_ROUTES.indexOf(planProbes(problem, facts, switches())) : 0];
}

/** For a call whose first failure is an `info` of n + 1. */
export function illConditioned(
  call: string,
  minRcond: number,
  info: Int32Array,
  failed: readonly number[],
): string {
  const which =
    info.length === 1 ? 'its' : `${failed.length} of ${info.length} failed; matrix ${failed[0]}'s`;
  return (
    `Expected a to have a reciprocal condition number of at least minRcond, ${minRcond}, but ` +
    `${which} estimate is smaller, so its result would not be accurate. lstsq and pinv take such ` +
    `matrices, and ${call}Ex reports this per matrix instead of throwing.`
  );
}
