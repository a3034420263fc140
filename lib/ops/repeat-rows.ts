// Writes out a broadcast over leading axes, for an operation that steps through rows by one stride.
import { sizeOf } from '../dtype.js';
import type { Queue } from '../runtime/queue.js';
import { elementsOf, sameShape, type Shape } from '../shape.js';
import type { Tensor } from '../tensor.js';

/** Queues the copies that fill the buffer `to` with the rows of `from`, broadcast to `leading`. */
export function postRepeatedRows(to: number, leading: Shape, from: Tensor): void {
  const queue: Queue = from.device.queue;
  const { handle } = from.storage();
  const rowBytes = (from.shape.at(-1) ?? 1) * sizeOf(from.dtype);
  const copy = (bytes: number, at: number, source: number, sourceAt: number): void => {
    queue.post((native, reported) => native.copy(reported, bytes, to, at, source, sourceAt));
  };
  const fill = (wanted: Shape, given: Shape, at: number, fromAt: number): void => {
    const bytes = elementsOf(wanted) * rowBytes;
    if (sameShape(wanted, given)) return copy(bytes, at, handle, fromAt);
    const step = bytes / wanted[0];
    const fromStep = elementsOf(given.slice(1)) * rowBytes;
    for (let index = 0; index < given[0]; index++) {
      fill(wanted.slice(1), given.slice(1), at + index * step, fromAt + index * fromStep);
    }
    for (let done = given[0] * step; done < bytes; done *= 2) {
      copy(Math.min(done, bytes - done), at + done, to, at);
    }
  };
  const given = leading.map((_, axis) => from.shape.at(axis - leading.length - 1) ?? 1);
  fill(leading, given, 0, from.offset);
}
