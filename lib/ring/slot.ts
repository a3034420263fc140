// What a ring needs of its memory, on the host or on a device.
import type { Dtype } from '../dtype.js';
import type { Shape } from '../shape.js';

/** One use of a slot: first by the call that fills it, then by whoever holds the lease. */
export interface Tenancy<Place> {
  /** What the call writes to. It may outlast the tenancy, so the caller must never see it. */
  readonly place: Place;
  /** The same memory as the caller gets it. Made by the first call, which may be slow. */
  readonly lend: () => Place;
  /** Cuts what is lent and its views off from the memory, and vacates the slot. Safe to repeat. */
  readonly end: () => void;
}

export interface Slot<Place> {
  /**
   * `vacate` is called when nothing can see the memory any more: by `end`, or after the garbage
   * collector has taken what was lent. It may be called again later.
   */
  occupy(shape: Shape, dtype: Dtype, vacate: () => void): Tenancy<Place>;
  free(): void;
}
