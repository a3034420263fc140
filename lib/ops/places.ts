// The memory of a device as the place of an operand or a result.
import type { Memory } from '../runtime/addon.js';
import { Storage } from '../runtime/storage.js';
import type { Tensor } from '../tensor.js';

/** Memory and a byte offset. */
export type Operand = readonly [Memory, number];

export function operandOf(place: Tensor | Storage): Operand {
  return place instanceof Storage ? [place.handle, 0] : [place.storage().handle, place.offset];
}
