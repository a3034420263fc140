// What a layer queues before its last call: the way of its operands to the device, and its steps.
import type { Device } from '../device.js';
import type { Dtype } from '../dtype.js';
import { borrow, isResizable, requireLength } from '../host/gather.js';
import type { Source } from '../host/source.js';
import { quantizedBytes, type QuantizedType } from '../quantised/formats.js';
import type { Call } from '../runtime/queue.js';
import { runSync, type Steps } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import { elementsOf } from '../shape.js';
import { isTensor, type Tensor } from '../tensor.js';
import { bytesOf, type LayerOperand } from './layer-operands.js';
import { operandOf, requestUpload, type Operand } from './places.js';
import { Preliminaries } from './preliminaries.js';
import { Packing } from './weights-packing.js';

export class Stage {
  readonly device: Device;
  readonly requests = new Preliminaries();
  readonly #endings: (() => void)[] = [];
  /** Only a request keeps host memory alive, so from then on no call may be a post. */
  #borrows = false;

  constructor(device: Device) {
    this.device = device;
  }

  scratch(bytes: number): Operand {
    const storage = new Storage(this.device, bytes);
    this.atEnd(() => storage.release());
    return operandOf(storage);
  }

  dense(operand: LayerOperand): Operand {
    const [memory, dtype] = [operand.memory as Tensor | Source, operand.type as Dtype];
    if (isTensor(memory)) return operandOf(memory);
    const data = this.device.sharesHostMemory && borrow(memory, dtype);
    if (data) {
      requireLength(data, elementsOf(operand.shape), operand.name);
      this.#borrows = true;
      return [data, 0];
    }
    const place = this.scratch(bytesOf(operand));
    this.requests.add(requestUpload(this.device, place, memory, dtype));
    return place;
  }

  /** Quantised weights as they are: packed on the device, or GGUF blocks that a call may borrow. */
  blocks({ memory }: LayerOperand): Storage | Uint8Array {
    if (memory instanceof Storage) return memory;
    this.#borrows = true;
    const bytes = memory as Uint8Array;
    return isResizable(bytes) ? new Uint8Array(bytes) : bytes;
  }

  /** A quantised stack in the device's layout, with the bytes from one expert to the next. */
  stack(operand: LayerOperand): [stride: number, ...Operand] {
    const [type, { shape, name }] = [operand.type as QuantizedType, operand];
    const blocks = this.blocks(operand);
    const packing = new Packing(this.device, type, shape, false);
    if (blocks instanceof Storage) return [packing.stride, ...operandOf(blocks)];
    if (this.device.sharesHostMemory)
      return [quantizedBytes(type, shape.slice(1), name), blocks, 0];
    const place = this.scratch(packing.bytes);
    for (const run of packing.runs(blocks)) this.post(run.call(run.blocks, place));
    return [packing.stride, ...place];
  }

  post(call: Call): void {
    const { queue } = this.device;
    if (!this.#borrows) return queue.post(call);
    const request = queue.request(call);
    this.requests.add(request);
    if (request.failed) runSync(request.value());
  }

  atEnd(ending: () => void): void {
    this.#endings.push(ending);
  }

  /** For once the last call is queued, or will not be. */
  end(): void {
    for (const ending of this.#endings.splice(0)) ending();
  }

  /** Ends once no host memory is in use, with the first error. */
  *finish(): Steps<void> {
    this.end();
    yield* this.requests.finish();
  }
}
