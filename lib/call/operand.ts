// One input of a call, in one form however it came, and its way to the addon.
import { allocate, allocateBytes, sizeOf, type Dtype, type TypedData } from '../dtype.js';
import { invalid } from '../errors.js';
import { borrow, copyInSlices, copyDense, isResizable, requireLength } from '../host/copying.js';
import { hostOverlap, type Overlap } from '../host/out.js';
import type { Source } from '../host/source.js';
import { quantizedBytes, type QuantizedType } from '../quantised/formats.js';
import { placeOf, type HostMemory, type Place } from '../runtime/operations.js';
import { disown } from '../runtime/scope.js';
import type { Steps } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import { elementsOf, sameShape, type Shape } from '../shape.js';
import type { Tensor } from '../tensor.js';
import { isTensor } from '../tensor-checks.js';
import type { Output } from './op.js';

/** Storage is that of resident weights, and bytes are GGUF's blocks. `explain` has none. */
type Memory = Tensor | Source | Storage | Uint8Array | undefined;

/** Gives other host data for host data, and a new tensor for a tensor. */
type Adapter = (memory: Source | Tensor) => Source | Tensor;

type Sized = Pick<Output, 'shape' | 'dtype' | 'format'>;

export function bytesOf({ shape, dtype, format }: Sized): number {
  return format ? quantizedBytes(format, shape, 'weights') : elementsOf(shape) * sizeOf(dtype);
}

/** A new host array that will be overwritten in full; or `own`, if it still has its length. */
export function hostMemoryFor(sized: Sized, name: string, own?: HostMemory): HostMemory {
  const length = sized.format ? bytesOf(sized) : elementsOf(sized.shape);
  if (!own)
    return sized.format ? allocateBytes(length) : allocate(sized.dtype, length, 'overwritten');
  requireLength(own as TypedData, length, name);
  return own;
}

export class Operand {
  name: string;
  memory: Memory;
  /** The caller's own value, for host data. */
  given: unknown;
  /** These two are as the device will have it. An operation may set another type. */
  shape: Shape;
  dtype: Dtype;
  /** Set for quantised weights, whose `dtype` is then the narrowest, so that it widens nothing. */
  format: QuantizedType | undefined;
  /** It is the caller's host data, and not a tensor or Weights. */
  isHostData = true;
  /** It is in a device's memory. */
  resident = false;
  promote = false;
  /** Every item of the job needs all of it. Otherwise it has an equal part for each. */
  shared = false;
  /** The call's `out` is this very memory. */
  overwritten = false;
  /** The dense copy that locate() made on the host, if it needed one. */
  copy: HostMemory | undefined;
  #adapt: Adapter | undefined;
  #temporary: Tensor | undefined;

  constructor(name: string, shape: Shape, dtype: Dtype, memory?: Memory) {
    this.name = name;
    this.shape = shape;
    this.dtype = dtype;
    this.memory = memory;
  }

  get bytes(): number {
    return bytesOf(this);
  }

  requireFloats(): this {
    if (this.dtype !== 'int32') return this;
    throw invalid('ERR_DTYPE', this.name, 'float32, float64 or float16', this.dtype);
  }

  /** Refuses any other type, except that host data is converted to the first. */
  restrictTo(types: readonly Dtype[]): this {
    const { dtype } = this;
    if (this.format || types.includes(dtype)) return this;
    // JavaScript's numbers count as float64, and are checked one by one if they are to be indices.
    const converts = types[0] === 'int32' ? dtype === 'float64' : dtype !== 'int32';
    if (!converts || !this.isHostData) {
      throw invalid('ERR_DTYPE', this.name, types.join(' or '), dtype);
    }
    this.dtype = types[0];
    return this;
  }

  /** The device gets what `adapt` makes of it, which has this shape. */
  reshapeBy(shape: Shape, adapt: Adapter): void {
    this.shape = shape;
    this.#adapt = adapt;
  }

  /** Whether the two are one object, or views of the same memory with one shape and type. */
  isSameArrayAs(other: Operand): boolean {
    if (this.dtype !== other.dtype || !sameShape(this.shape, other.shape)) return false;
    if (this.given !== undefined && this.given === other.given) return true;
    const memory = isTensor(other.memory) ? other.memory : (other.memory as Source)?.contiguous;
    return memory !== undefined && this.overlap(memory) === 'exact';
  }

  overlap(out: Tensor | HostMemory): Overlap {
    const { memory } = this;
    if (isTensor(out)) return isTensor(memory) ? out.overlap(memory) : 'none';
    const data = ArrayBuffer.isView(memory) ? memory : (memory as Source)?.contiguous;
    return data ? hostOverlap(out, data) : 'none';
  }

  /** The host memory that locate() will allocate. For an operand that is not a tensor. */
  get copiedBytes(): number {
    return this.resident || this.#lendable() ? 0 : this.bytes;
  }

  /** Its place for the addon. If that is a new `copy`, fill() must come before the call. */
  locate(): Place {
    const { memory, dtype } = this;
    if (memory instanceof Storage) return [memory.handle, 0];
    if (isTensor(memory)) {
      if (!this.#adapt && memory.dtype === dtype) return placeOf(memory);
      const changed = this.#adapt?.(memory) ?? memory.astype(dtype);
      return placeOf((this.#temporary = changed as Tensor));
    }
    const own = this.#lendable();
    return own ? hostMemoryFor(this, this.name, own) : (this.copy = hostMemoryFor(this, this.name));
  }

  *fill(): Steps<void> {
    const { memory, copy } = this;
    if (!copy) return;
    if (this.format) return yield* copyInSlices(copy, memory as Uint8Array, `${this.name}.bytes`);
    const source = this.#adapt?.(memory as Source) ?? memory;
    yield* copyDense(copy as TypedData, this.dtype, source as Source);
  }

  /** For once the call that took its place is queued, or will not be. */
  dropTemporary(): void {
    this.#temporary?.dispose();
  }

  /** Keeps its device memory until release(), so the caller may dispose of it while a call waits. */
  hold(): void {
    const { memory } = this;
    if (memory instanceof Storage) memory.retain();
    else if (isTensor(memory)) disown((this.memory = memory.reshape(memory.shape)));
  }

  release(): void {
    const { memory } = this;
    if (memory instanceof Storage) memory.release();
    else if (isTensor(memory)) memory.dispose();
  }

  /** The caller's own memory, if the addon can borrow it. */
  #lendable(): HostMemory | undefined {
    const { memory } = this;
    if (ArrayBuffer.isView(memory)) return isResizable(memory) ? undefined : memory;
    return this.#adapt ? undefined : borrow(memory as Source, this.dtype);
  }
}
