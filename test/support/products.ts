// Operands for dense products, and every way to run one on a device.
import { fromFloat16, toFloat16 } from '../../lib/host/float16.js';
import type { Device, HostArray, MatmulPlan, MatmulRoute, Tensor } from '../../lib/index.js';
import { withMatmulPlan } from '../../lib/internal.js';
import type { DeviceId } from './devices.js';
import { countOf } from './elements.js';
import { seededUniform } from './families.js';
import { faultOf, resultOf } from './product-oracle.js';
import type { Product, ProductType, Values } from './product-oracle.js';

export interface ProductVariant {
  name: string;
  route?: MatmulRoute;
  precision?: 'float16';
  plan?: Partial<MatmulPlan>;
  /** The most that it takes of m, n and k. */
  largest?: number;
}

export const productVariants: Record<DeviceId, ProductVariant[]> = {
  cpu: [
    { name: 'planned' },
    { name: 'interleaved', route: 'interleaved', largest: 16 },
    { name: 'panel', route: 'panel' },
  ],
  cuda: [
    { name: 'planned' },
    { name: 'tiny', route: 'tiny', largest: 32 },
    { name: 'thin', route: 'thin' },
    { name: 'plain', route: 'plain' },
    { name: 'tensor', route: 'tensor' },
    { name: 'tensor/portable', route: 'tensor', plan: { hopper: false, groupSize: 2 } },
    { name: 'float16', route: 'tensor', precision: 'float16', plan: { cublasLt: false } },
    {
      name: 'float16/portable',
      route: 'tensor',
      precision: 'float16',
      plan: { cublasLt: false, hopper: false },
    },
    { name: 'float16/cublasLt', route: 'tensor', precision: 'float16', plan: { cublasLt: true } },
  ],
};

const rounders: Record<ProductType, (value: number) => number> = {
  float64: (value) => value,
  float32: Math.fround,
  float16: (value) => fromFloat16(toFloat16(value)),
};

/** `entry` gets a number uniform in (-1, 1), and the indices on the last two axes. */
export type Entry = (random: number, row: number, column: number) => number;

export function values(shape: number[], dtype: ProductType, seed: number, entry?: Entry): Values {
  const uniform = seededUniform(seed);
  const round = rounders[dtype];
  const [rows, columns] = [shape.at(-2) ?? 1, shape.at(-1) ?? 1];
  const data = new Float64Array(countOf(shape));
  for (let at = 0; at < data.length; at++) {
    const random = (2 * uniform() - 1) * 0.999;
    data[at] = round(entry ? entry(random, Math.floor(at / columns) % rows, at % columns) : random);
  }
  return { data, shape, dtype };
}

function halvesOf(data: Float64Array): Uint16Array {
  return new Uint16Array(data.length).map((_, at) => toFloat16(data[at]));
}

export function toHost({ data, shape, dtype }: Values): HostArray {
  if (dtype === 'float16') return { data: halvesOf(data), shape, dtype };
  return { data: dtype === 'float32' ? new Float32Array(data) : data.slice(), shape };
}

export function numbersOf({ data, dtype }: HostArray): Float64Array {
  return dtype === 'float16' ? new Float64Array(data).map(fromFloat16) : new Float64Array(data);
}

export interface Trial extends Product {
  label?: string;
  /** The residual is `out`. */
  accumulate?: boolean;
  /** Elements by which each operand is moved off its alignment. */
  shift?: number;
}

function sidesOf({ a, b }: Product): number[] {
  return [...a.shape.slice(-2), ...b.shape.slice(-2)];
}

export function takesTrial(variant: ProductVariant, device: Device, trial: Trial): boolean {
  if (variant.plan?.cublasLt && (trial.gate || !device.facts.cublasLt)) return false;
  if (variant.route === 'tensor') {
    return resultOf(trial).dtype !== 'float64' && !sidesOf(trial).includes(0);
  }
  return Math.max(...sidesOf(trial)) <= (variant.largest ?? Infinity);
}

/** Elements of NaN after each operand, which show a read or a write past its end. */
const MARGIN = 8;

/** The result of the tensor method. Throws if it wrote outside `out`. */
export async function multiply(
  device: Device,
  variant: ProductVariant,
  trial: Trial,
): Promise<Float64Array> {
  const { shift = 0, transposeA, transposeB, alpha, beta, activation } = trial;
  const made: Tensor[] = [];
  const place = async ({ data, shape, dtype }: Values): Promise<[view: Tensor, whole: Tensor]> => {
    const padded = new Float64Array(shift + data.length + MARGIN).fill(NaN);
    padded.set(data, shift);
    const whole = await device.upload(toHost({ data: padded, shape: [padded.length], dtype }));
    const view = device.scope(() => whole.slice(shift, shift + data.length).reshape(shape));
    made.push(whole, view);
    return [view, whole];
  };
  try {
    const result = resultOf(trial);
    const blank = { ...result, data: new Float64Array(countOf(result.shape)).fill(NaN) };
    const [[a], [b]] = await Promise.all([place(trial.a), place(trial.b)]);
    const gate = trial.gate && (await place(trial.gate))[0];
    const [out, whole] = await place(trial.accumulate && trial.residual ? trial.residual : blank);
    const residual = trial.accumulate ? out : trial.residual && (await place(trial.residual))[0];
    const { route, precision } = variant;
    const settings = { transposeA, transposeB, alpha, beta, activation, route, precision };
    withMatmulPlan(
      (plan) => ({ ...plan, ...variant.plan }),
      () => a.matmul(b, { ...settings, gate, residual, out }),
    );
    const all = numbersOf(await whole.read());
    const margins = [...all.subarray(0, shift), ...all.subarray(-MARGIN)];
    if (!margins.every(Number.isNaN)) throw new Error('it wrote outside out');
    return all.subarray(shift, -MARGIN);
  } finally {
    for (const tensor of made) tensor.dispose();
  }
}

function describeTrial(trial: Trial): string {
  const operand = ({ shape, dtype }: Values): string => `f${dtype.slice(5)}[${shape.join()}]`;
  const { a, b, gate, residual } = trial;
  return [
    trial.label,
    `${operand(a)}${trial.transposeA ? 'T' : ''} x ${operand(b)}${trial.transposeB ? 'T' : ''}`,
    gate && (trial.activation ?? 'silu'),
    residual && (trial.accumulate ? 'accumulate' : `+ ${operand(residual)}`),
    trial.shift && `shift ${trial.shift}`,
  ]
    .filter(Boolean)
    .join(' ');
}

const MOST_REPORTED = 5;

/** Runs each trial that the variant takes, and throws one short account of all that failed. */
export async function requireAccurate(
  device: Device,
  variant: ProductVariant,
  trials: Iterable<Trial>,
): Promise<void> {
  const faults: string[] = [];
  let tried = 0;
  for (const trial of trials) {
    if (!takesTrial(variant, device, trial)) continue;
    tried++;
    const fault = await multiply(device, variant, trial).then(
      (got) => faultOf(trial, got, variant.precision === 'float16'),
      (error: unknown) => String(error),
    );
    if (fault) faults.push(`${describeTrial(trial)}: ${fault}`);
  }
  if (tried === 0) throw new Error(`${variant.name} took no trial`);
  if (faults.length === 0) return;
  const reported = faults.slice(0, MOST_REPORTED).join('\n');
  throw new Error(`${variant.name}: ${faults.length} of ${tried} trials failed\n${reported}`);
}
