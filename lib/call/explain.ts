// Takes a call that is described by its shapes as far as its plan.
import { openRequested, requireSameDevice } from '../devices.js';
import { checkDtype } from '../dtype.js';
import { checkOptions } from '../options.js';
import type { Steps } from '../runtime/steps.js';
import { checkShape } from '../shape.js';
import { placeOnHost } from './host.js';
import type { Op } from './op.js';
import { Operand } from './operand.js';
import { Operands } from './operands.js';
import type { Routed } from './route-log.js';

export function* placeDescribed(op: Op, given: unknown): Steps<Routed> {
  const names = ['shape', 'dtype', ...(op.described ?? []), ...(op.settings ?? []), 'device'];
  const options = checkOptions(given, names, 'explain');
  const dtype = checkDtype(options.dtype ?? 'float32', 'dtype');
  const first = new Operand('the first operand', checkShape(options.shape, 'shape'), dtype);
  const [args, operandOptions] = op.standIns?.(first, options) ?? [[first]];
  const operands = new Operands();
  const job = op.check(operands, args, { ...options, ...operandOptions });
  let { home } = operands;
  if (home) requireSameDevice(options.device, home, operands.homeName);
  else if (job.inputs.some((input) => input && !input.isHostData)) {
    home = yield* openRequested(options.device);
  }
  return yield* placeOnHost({ op, job, options, home });
}
