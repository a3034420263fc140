// Recognises the operands of one call, and finds the device that they tie it to.
import type { Device } from '../device.js';
import { checkDtype, DTYPES, type Dtype } from '../dtype.js';
import { describe, invalid } from '../errors.js';
import { checkOrder, requireOrder, shapeOfMatrices, toSource } from '../host/source.js';
import type { Bare } from '../host/source.js';
import type { RawOptions } from '../options.js';
import { checkQuantized, checkQuantizedType, isQuantized } from '../quantised/formats.js';
import { quantizedBytes, type QuantizedType } from '../quantised/formats.js';
import { Storage } from '../runtime/storage.js';
import { checkShape, type Shape } from '../shape.js';
import { checkTensor, isTensor } from '../tensor-checks.js';
import { Weights } from '../weights.js';
import { Operand } from './operand.js';

type Typed = Pick<Weights, 'shape' | 'type'>;

export class Operands {
  /** A method takes no host data. */
  readonly forMethod: boolean;
  /** The device that an operand is on, and that operand's name. */
  home: Device | undefined;
  homeName = '';
  /** One of them is a tensor, and so the results are. */
  hasTensor = false;

  /** `device` is that of a method's tensor. */
  constructor(device?: Device) {
    this.forMethod = device !== undefined;
    this.home = device;
  }

  /** A tensor or host data. `bare` gives a bare typed array its shape. */
  input(value: unknown, name: string, bare?: Bare): Operand {
    if (isTensor(value)) this.#settle(value.device, name);
    else if (value instanceof Operand) return Object.assign(value, { name });
    else if (!this.forMethod) {
      const source = toSource(value, name, bare);
      const operand = new Operand(name, source.shape, source.dtype, source);
      operand.given = value;
      return operand;
    }
    const tensor = checkTensor(value, name, this.home as Device);
    const operand = new Operand(name, tensor.shape, tensor.dtype, tensor);
    operand.isHostData = false;
    operand.resident = this.hasTensor = true;
    return operand;
  }

  optional(value: unknown, name: string): Operand | undefined {
    return value === undefined ? undefined : this.input(value, name);
  }

  /** An input for which the option `n` is meant. */
  matrices(value: unknown, name: string, options: RawOptions): Operand {
    const n = checkOrder(options.n);
    const shape = (length: number): Shape => {
      if (n !== undefined) return shapeOfMatrices(length, n, name);
      const expected = '{ data, shape }, or to come with option n';
      throw invalid('ERR_SHAPE', name, expected, 'a bare typed array');
    };
    const operand = this.input(value, name, { shape });
    requireOrder(operand.shape, n, name);
    return operand;
  }

  /** An input that may also be Weights or a quantised array. */
  weights(value: unknown, name: string): Operand {
    if (value instanceof Weights) return this.#uploaded(value, name);
    if (this.forMethod && !isTensor(value)) this.#refuse(name, describe(value));
    if (value instanceof Operand || !isQuantized(value)) return this.input(value, name);
    const blocks = checkQuantized(value, name);
    return weightsOperand(name, blocks, blocks.bytes);
  }

  #uploaded(weights: Weights, name: string): Operand {
    const { device, shape, type, resident, promote } = weights;
    this.#settle(device, name);
    if (device !== this.home) this.#refuse(name, `Weights of ${device.id}`);
    const holding = weights.holding(name);
    const memory =
      holding instanceof Storage || holding instanceof Uint8Array
        ? holding
        : toSource(holding, name, { shape: () => shape, dtype: type as Dtype });
    return asUploaded(weightsOperand(name, weights, memory), resident, promote);
  }

  #settle(device: Device, name: string): void {
    if (this.home) return;
    this.home = device;
    this.homeName = name;
  }

  #refuse(name: string, received: string): never {
    throw invalid('ERR_OPTION', name, `Weights or a tensor of ${this.home?.id}`, received);
  }
}

function weightsOperand(name: string, { shape, type }: Typed, memory?: Operand['memory']): Operand {
  if (DTYPES.includes(type as Dtype)) return new Operand(name, shape, type as Dtype, memory);
  const operand = new Operand(name, shape, 'float16', memory);
  operand.format = type as QuantizedType;
  return operand;
}

export function asUploaded(operand: Operand, resident: boolean, promote = false): Operand {
  operand.isHostData = false;
  operand.resident = resident;
  operand.promote = promote;
  return operand;
}

/** For `explain`: the second operand, from `otherShape` and `otherDtype`. */
export function describedOther(first: Operand, options: RawOptions, shape?: Shape): Operand {
  const dtype = checkDtype(options.otherDtype ?? first.dtype, 'otherDtype');
  const sizes = checkShape(options.otherShape ?? shape, 'otherShape');
  return new Operand('the other operand', sizes, dtype);
}

/** For `explain`: weights as they are, or host data for their `{ type, shape }`. */
export function describedWeights(value: unknown, name: string): unknown {
  if (value instanceof Weights || isTensor(value)) return value;
  if (typeof value !== 'object' || value === null) {
    throw invalid('ERR_OPTION', name, 'Weights, a tensor or { type, shape }', describe(value));
  }
  const given = value as RawOptions;
  const shape = checkShape(given.shape, `${name}.shape`);
  if (DTYPES.includes(given.type as Dtype)) return new Operand(name, shape, given.type as Dtype);
  const format = checkQuantizedType(given.type, `${name}.type`);
  quantizedBytes(format, shape, name);
  return weightsOperand(name, { shape, type: format });
}
