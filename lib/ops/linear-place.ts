// Where a product of host data and a quantised array runs.
import type { Device } from '../device.js';
import { place, requireSameDevice } from '../devices.js';
import { sizeOf } from '../dtype.js';
import { preferForLinear } from '../plan/placement.js';
import type { Steps } from '../runtime/steps.js';
import type { LinearTask } from './linear-options.js';

export function* placeLinear(
  task: LinearTask,
  option: unknown,
): Steps<{ device: Device; why?: string }> {
  const { devices, why } = yield* place(option, (cpu) =>
    preferForLinear(task, sizeOf(task.dtype), cpu),
  );
  // Refuses a list.
  requireSameDevice(option, devices[0], 'x');
  return { device: devices[0], why };
}
