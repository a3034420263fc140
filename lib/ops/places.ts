// The memory of a device as the place of an operand or a result.
import type { Device } from '../device.js';
import { requireSameDevice } from '../devices.js';
import { allocate, type Dtype, type TypedData } from '../dtype.js';
import { invalid } from '../errors.js';
import { borrow, gatherInto, requireLength } from '../host/gather.js';
import type { Source } from '../host/source.js';
import type { Ring } from '../ring/ring.js';
import type { Memory } from '../runtime/addon.js';
import type { Request } from '../runtime/queue.js';
import { disown } from '../runtime/scope.js';
import type { Steps } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import { elementsOf } from '../shape.js';
import type { Tensor } from '../tensor.js';

/** Memory and a byte offset. */
export type Operand = readonly [Memory, number];

export function operandOf(place: Tensor | Storage): Operand {
  return place instanceof Storage ? [place.handle, 0] : [place.storage().handle, place.offset];
}

/** A view that no scope owns, so the caller may dispose of the input while the call waits. */
export function hold(a: Tensor): Tensor {
  a.storage('a');
  const view = a.reshape(a.shape);
  disown(view);
  return view;
}

/** Takes its place in the queue now, also if the source has yet to be converted. */
export function requestUpload(device: Device, to: Operand, source: Source, dtype: Dtype): Request {
  const length = elementsOf(source.shape);
  const borrowed = borrow(source, dtype);
  const data = borrowed ?? allocate(dtype, length, 'overwritten');
  requireLength(data, length, source.name);
  const prepare = borrowed ? undefined : gatherInto(data, dtype, source);
  return device.queue.request((native, reported) => native.upload(reported, data, ...to), prepare);
}

export function* download(to: TypedData, from: Tensor, submitted?: () => void): Steps<void> {
  const { handle } = from.storage();
  const request = from.device.queue.request((native, reported) =>
    native.download(reported, to, handle, from.offset),
  );
  submitted?.();
  yield* request.value();
}

/**
 * The device on which a call into `ring` must run, if any: the ring's, or `own`, where the operand
 * `name` is. Those two and the option must agree.
 */
export function deviceForRing(
  ring: Ring,
  own: Device | undefined,
  name: string,
  option: unknown,
): Device | undefined {
  const device = own ?? ring.device;
  if (!device) return undefined;
  if (ring.device && ring.device !== device) {
    const expected = `a ring on the host or on ${device.id}, where ${name} is`;
    throw invalid('ERR_OPTION', 'out', expected, `one on ${ring.device.id}`);
  }
  requireSameDevice(option, device, own ? name : 'out');
  return device;
}
