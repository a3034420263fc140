// The dense product into a slot of a ring. The ring decides where the result is.
import type { Device } from '../device.js';
import type { Source } from '../host/source.js';
import type { HostArray } from '../host/types.js';
import type { Ring } from '../ring/ring.js';
import type { Steps } from '../runtime/steps.js';
import { isTensor, type Tensor } from '../tensor.js';
import { matmulOnDevice } from './matmul-device.js';
import { matmulOnHost } from './matmul-host.js';
import { listInputs, mapInputs, planMatmulTask, type MatmulCall } from './matmul-options.js';
import { bringToHost } from './on-device.js';
import { deviceForRing, hold } from './places.js';

function* write(
  call: MatmulCall<Source | Tensor>,
  device: Device | undefined,
  slot: HostArray | Tensor,
  submitted: () => void,
): Steps<unknown> {
  if (!device) return yield* matmulOnHost(call as MatmulCall<Source>, slot, submitted);
  if (isTensor(slot)) return yield* matmulOnDevice(call, device, slot);
  const result = yield* matmulOnDevice(call, device, undefined);
  yield* bringToHost(slot.data, result, call.watch, submitted);
  return slot;
}

/** `first` is the first operand that is a tensor, with its name. */
export function* leaseProduct(
  call: MatmulCall<Source | Tensor>,
  first: readonly [string, Tensor] | undefined,
  ring: Ring,
): Steps<unknown> {
  const { task, watch } = call;
  const device = deviceForRing(ring, first?.[1].device, first?.[0] ?? 'a', call.device);
  // A route that does not fit is reported now, not after the wait for a slot.
  if (device) planMatmulTask(task, device);
  const inputs = mapInputs(call.inputs, (input) => (isTensor(input) ? hold(input) : input));
  try {
    const [lease] = yield* ring.fill(task.layout.shape, task.dtype, watch?.signal, (slot, submitted) =>
      write({ ...call, inputs }, device, slot, submitted),
    );
    return lease;
  } finally {
    for (const [, input] of listInputs(inputs)) if (isTensor(input)) input.dispose();
  }
}
