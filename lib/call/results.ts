// The outputs of one call: the rules of `out`, their memory, and what the caller gets.
import type { Device } from '../device.js';
import type { TypedData } from '../dtype.js';
import { describe, invalid } from '../errors.js';
import { copyInSlices, lendable, zeroInSlices, zeros } from '../host/copying.js';
import { checkHostOut, forbiddenOverlap, hostArray, hostOverlap } from '../host/out.js';
import { allocateResult } from '../host/spare.js';
import { checkOptions, isPlain } from '../options.js';
import { checkBlocksOut } from '../quantised/formats.js';
import { placeOf, type HostMemory, type Place } from '../runtime/operations.js';
import type { Steps } from '../runtime/steps.js';
import { postZero, Storage } from '../runtime/storage.js';
import { elementsOf } from '../shape.js';
import type { Tensor } from '../tensor.js';
import { checkTensorLike, isTensor } from '../tensor-checks.js';
import { bytesOf, hostMemoryFor, type Operand } from './operand.js';
import type { Job } from './op.js';
import type { Described } from './types.js';

export class Results {
  /** What `out` has for each output, not yet checked. */
  readonly named: unknown[] = [];
  /** A bit for each result that reserve() made a new host array for. */
  fresh = 0;
  /** An output takes an input's memory, so a failed attempt cannot be repeated. */
  inPlace = false;
  readonly #job: Job;
  /** How many of the outputs, from the first, the caller gets. */
  readonly #returned: number;
  /** More than one of those is a result, and not a report. */
  readonly #several: boolean;
  #device: Device | undefined;
  readonly #given: (Tensor | HostMemory | undefined)[] = [];
  /** Where the job writes. New device memory is bare, so that no scope takes it meanwhile. */
  readonly #memory: (Storage | HostMemory | undefined)[] = [];

  /** `reporting` is for the Ex forms. `isRing` says that `out` itself is one. */
  constructor(job: Job, reporting: boolean, out: unknown, isRing = false) {
    const { outputs } = job;
    let results = outputs.length;
    while (outputs[results - 1].report) results--;
    this.#job = job;
    this.#returned = reporting ? outputs.length : results;
    this.#several = results > 1 || job.keyed === true;
    if (out === undefined) return;
    if (this.#isBare) this.named[0] = out;
    else this.#split(out, isRing, results);
  }

  /** The results are to be on `device`, or else on the host. A ring's output comes with lend(). */
  check(device: Device | undefined, ringAt = -1): void {
    this.#device = device;
    for (let at = 0; at < this.named.length; at++) {
      const value = this.named[at];
      if (value === undefined || at === ringAt) continue;
      const { shape, dtype, format } = this.#job.outputs[at];
      const name = this.#nameOf(at);
      const given = device
        ? checkTensorLike(value, name, device, shape, dtype)
        : format
          ? checkBlocksOut(value, format, shape)
          : checkHostOut(value, name, shape, dtype);
      this.#requireApart(at, given);
      this.#given[at] = given;
    }
  }

  lend(at: number, slot: Tensor | TypedData): void {
    this.#given[at] = slot;
  }

  /** The host memory that the call allocates for results on the host. */
  get newBytes(): number {
    let bytes = 0;
    for (let at = 0; at < this.#job.outputs.length; at++) {
      const output = this.#job.outputs[at];
      const wanted = at < this.#returned || this.#isWritten(at);
      const replaces = output.replacesCopy && output.mayBe?.copiedBytes;
      if (wanted && !replaces && !this.#lendable(at)) bytes += bytesOf(output);
    }
    return bytes;
  }

  /** Gives each output that the job writes its memory. The inputs have been located. */
  reserve(): Place[] {
    const places: Place[] = [];
    for (let at = 0; at < this.#job.outputs.length; at++) {
      const onDevice = this.#device && at < this.#returned;
      places.push(onDevice ? this.#reserveOnDevice(at) : this.#reserveOnHost(at));
    }
    return places;
  }

  get onHost(): boolean {
    return this.#device === undefined;
  }

  /** The `info` of a call that is to reject, once the job has run. */
  get info(): Int32Array | undefined {
    return this.#memory[this.#returned] as Int32Array | undefined;
  }

  /** Completes results on the host, once the job has run. */
  *finish(): Steps<void> {
    for (let at = 0; at < this.#returned; at++) {
      const { shape, dtype, format } = this.#job.outputs[at];
      const given = this.#given[at] as TypedData | undefined;
      const memory = this.#memory[at] as TypedData | undefined;
      if (!given)
        this.#memory[at] ??= format ? new Uint8Array() : yield* zeros(dtype, elementsOf(shape));
      else if (!memory) yield* zeroInSlices(given);
      else if (memory !== given) yield* copyInSlices(given, memory, this.#nameOf(at));
    }
  }

  /** What the call returns, with `lease` as the output `ringAt`. */
  collect(ringAt = -1, lease?: unknown): unknown {
    if (this.#isBare) return lease ?? this.#valueOf(0);
    const all: Record<string, unknown> = {};
    for (let at = 0; at < this.#returned; at++) {
      all[this.#job.outputs[at].key] = at === ringAt ? lease : this.#valueOf(at);
    }
    return all;
  }

  /** For a call that has failed. */
  abandon(): void {
    for (const memory of this.#memory) if (memory instanceof Storage) memory.release();
  }

  get #isBare(): boolean {
    return this.#returned === 1 && !this.#several;
  }

  #split(out: unknown, isRing: boolean, results: number): void {
    const outputs = this.#job.outputs.slice(0, this.#returned);
    const keys = outputs.map(({ key }) => key);
    const isObject = typeof out === 'object' && out !== null;
    if (isObject && (this.#several ? isPlain(out) : keys.some((key) => key in out))) {
      const places = checkOptions(out, keys, 'out');
      for (const key of keys) this.named.push(places[key]);
    } else if (isRing || !this.#several) {
      const sizes = outputs.slice(0, results).map(({ shape }) => elementsOf(shape));
      this.named[sizes.indexOf(Math.max(...sizes))] = out;
    } else {
      throw invalid('ERR_OPTION', 'out', `{ ${keys.join(', ')} }, or some of them`, describe(out));
    }
  }

  #nameOf(at: number): string {
    return at === 0 && !this.#several ? 'out' : `out.${this.#job.outputs[at].key}`;
  }

  #requireApart(at: number, given: Tensor | HostMemory): void {
    const { dtype, mayBe, mayOverlapOnHost } = this.#job.outputs[at];
    for (const input of mayOverlapOnHost && !this.#device ? [] : this.#job.inputs) {
      const overlap = input?.overlap(given);
      if (!input || overlap === 'none') continue;
      if (overlap !== 'exact' || input !== mayBe || (input.memory as Described).dtype !== dtype) {
        throw forbiddenOverlap(this.#nameOf(at), input.name, input === mayBe);
      }
      input.overwritten = this.inPlace = true;
    }
    for (const [earlier, other] of this.#given.entries()) {
      if (!other) continue;
      const overlap = isTensor(given)
        ? given.overlap(other as Tensor)
        : hostOverlap(given, other as TypedData);
      if (overlap !== 'none') throw forbiddenOverlap(this.#nameOf(at), this.#nameOf(earlier));
    }
  }

  /** A call that is to reject has its `info` written, but no other report. */
  #isWritten(at: number): boolean {
    return this.#job.items > 0 && at <= this.#returned && !this.#job.outputs[at].unwritten;
  }

  /** The caller's array, if the addon can write to it directly. */
  #lendable(at: number): TypedData | undefined {
    const given = lendable(this.#given[at] as TypedData | undefined);
    if (!given || !this.#job.outputs[at].mayOverlapOnHost) return given;
    const overlaps = (input?: Operand): boolean => (input?.overlap(given) ?? 'none') !== 'none';
    return this.#job.inputs.some(overlaps) ? undefined : given;
  }

  #reserveOnDevice(at: number): Place {
    const device = this.#device as Device;
    const given = this.#given[at] as Tensor | undefined;
    const written = this.#isWritten(at);
    if (given) {
      const place = placeOf(given);
      if (!written && given.bytes > 0) postZero(device.queue, place[0], given.bytes, place[1]);
      return written ? place : undefined;
    }
    const bytes = bytesOf(this.#job.outputs[at]);
    const storage = (this.#memory[at] = new Storage(
      device,
      bytes,
      written ? 'undefined' : 'zeros',
    ));
    return written ? [storage.handle, 0] : undefined;
  }

  #reserveOnHost(at: number): Place {
    if (!this.#isWritten(at)) return undefined;
    const output = this.#job.outputs[at];
    const lent = this.#lendable(at);
    const copy = !lent && output.replacesCopy ? output.mayBe?.copy : undefined;
    if (copy) this.inPlace = true;
    else if (!lent && !output.report) this.fresh |= 1 << at;
    if (!lent && !copy && !output.format) {
      return (this.#memory[at] = allocateResult(output.dtype, elementsOf(output.shape)));
    }
    return (this.#memory[at] = hostMemoryFor(output, this.#nameOf(at), lent ?? copy));
  }

  #valueOf(at: number): unknown {
    const { shape, dtype, format } = this.#job.outputs[at];
    const memory = this.#given[at] ?? this.#memory[at];
    if (format) return { type: format, shape, bytes: memory };
    if (!this.#device) return hostArray(memory as TypedData, shape, dtype);
    return memory instanceof Storage ? this.#device.tensorOver(memory, shape, dtype) : memory;
  }
}
