// The dense product into a slot of a ring.
import type { Source } from '../host/source.js';
import type { Ring } from '../ring/ring.js';
import type { Steps } from '../runtime/steps.js';
import { isTensor, type Tensor } from '../tensor.js';
import { matmulOnDevice } from './matmul-device.js';
import { matmulOnHost } from './matmul-host.js';
import { listInputs, mapInputs, planMatmulTask, type MatmulCall } from './matmul-options.js';
import { runOnRing, type RingWork } from './on-ring.js';
import { deviceForRing, hold } from './places.js';

/** `first` is the first operand that is a tensor, with its name. */
export function leaseProduct(
  call: MatmulCall<Source | Tensor>,
  first: readonly [string, Tensor] | undefined,
  ring: Ring,
): Steps<unknown> {
  const { task, watch } = call;
  const device = deviceForRing(ring, first?.[1].device, first?.[0] ?? 'a', call.device);
  // A route that does not fit is reported now, not after the wait for a slot.
  if (device) planMatmulTask(task, device);
  const inputs = mapInputs(call.inputs, (input) => (isTensor(input) ? hold(input) : input));
  const work: RingWork = {
    shape: task.layout.shape,
    dtype: task.dtype,
    watch,
    inputs: listInputs(inputs).map(([, input]) => input),
    onHost: (out, submitted) => matmulOnHost(call as MatmulCall<Source>, out, submitted),
    onDevice: (where, out) => matmulOnDevice({ ...call, inputs }, where, out),
  };
  return runOnRing(work, ring, device);
}
