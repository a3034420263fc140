// The native call of a Cholesky factorisation, for host data and tensors alike.
import { CHOLESKY_ROUTES, PLANNED_PRECISIONS, type CholeskyPlan } from '../plan/types.js';
import type { Memory } from '../runtime/addon.js';
import type { Call } from '../runtime/queue.js';
import { isEmpty, type Task } from './cholesky-options.js';

/** Memory and a byte offset. */
export type Operand = readonly [Memory, number];

export function launch(
  task: Task,
  plan: CholeskyPlan,
  a: Operand,
  factor: Operand,
  info: Operand,
): Call {
  if (isEmpty(task)) {
    return (native, reported) => native.zero(reported, task.batch * 4, info[0], info[1]);
  }
  return (native, reported) =>
    native.cholesky(
      reported,
      task.batch,
      task.n,
      task.dtype === 'float32' ? 0 : 1,
      task.upper,
      task.symmetryTolerance,
      a[0],
      a[1],
      factor[0],
      factor[1],
      info[0],
      info[1],
      CHOLESKY_ROUTES.indexOf(plan.route),
      PLANNED_PRECISIONS.indexOf(plan.precision),
      plan.resident,
      plan.hopper,
      plan.cublasLt,
      plan.panelTiles,
      plan.groupSize,
    );
}
