// Words the error for matrices that have no Cholesky factor, and looks for a NaN behind it.
import type { Operand } from '../../call/index.js';
import { BatchlinError, leadingMinor, NotPositiveDefiniteError } from '../../errors.js';
import { fromFloat16 } from '../../host/float16.js';
import type { Source } from '../../host/source.js';
import type { Steps } from '../../runtime/steps.js';
import { broadcastStrides, formatShape, type Shape } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { isTensor } from '../../tensor-checks.js';
import { readTensor } from '../../tensor-transfers.js';
import { illConditioned } from '../solve/condition.js';
import { postMap } from '../strided/launch.js';

/** An operand that the matrices were made from, and the part of each member that was read. */
export interface Suspect {
  readonly operand: Operand;
  readonly part: 'lower' | 'upper' | 'matrix' | 'vector';
}

export interface FailedCall {
  readonly call: string;
  /** What should have been positive definite. */
  readonly subject: string;
  /** The shape of `info`. */
  readonly members: Shape;
  readonly suspects: readonly Suspect[];
  readonly advisesJitter?: boolean;
  /** Given if the first failure is an estimate below it. */
  readonly minRcond?: number;
}

/** The indices of the elements that the pivot of `row` is the first to depend on. */
function indicesOf({ operand, part }: Suspect, member: Shape, row: number): Shape[] {
  const { shape } = operand;
  const axes = shape.slice(0, part === 'vector' ? -1 : -2);
  const batch = axes.map((size, axis) => (size === 1 ? 0 : (member.at(axis - axes.length) ?? 0)));
  if (part === 'vector') return [[...batch, row]];
  const length = part === 'matrix' ? shape[shape.length - 1] : row + 1;
  const within = (at: number): Shape => (part === 'upper' ? [at, row] : [row, at]);
  return Array.from({ length }, (_, at) => [...batch, ...within(at)]);
}

/** The indices are evenly spaced. Gives none if the tensor has since been disposed or spoiled. */
function* fetchElements(tensor: Tensor, indices: readonly Shape[]): Steps<unknown[]> {
  const { device, shape } = tensor;
  const strides = broadcastStrides(shape, shape.length);
  const flat = (index: Shape): number => index.reduce((sum, at, i) => sum + at * strides[i], 0);
  const [start, next = start] = indices.slice(0, 2).map(flat);
  const line = device.keep(device.empty([indices.length], 'float64'));
  try {
    const from = (): Tensor => tensor.reshape([-1]).slice(start);
    device.scope(() => postMap('copy', [{ value: from(), strides: [next - start] }], line));
    return Array.from((yield* readTensor(line)).data);
  } catch (error) {
    if (error instanceof BatchlinError) return [];
    throw error;
  } finally {
    line.dispose();
  }
}

function elementOf(source: Source, index: Shape): unknown {
  const { values, start, step } = source.row(index.slice(0, -1));
  const element = values[start + index[index.length - 1] * step];
  return source.dtype === 'float16' ? fromFloat16(element as number) : element;
}

/** Such as "element [2, 0] of a is NaN", if there is one. */
function* findNonFinite(suspect: Suspect, member: Shape, row: number): Steps<string | undefined> {
  const { name, overwritten } = suspect.operand;
  const memory = suspect.operand.memory as Tensor | Source;
  const indices = indicesOf(suspect, member, row);
  if (overwritten || indices.length === 0) return undefined;
  const elements = isTensor(memory)
    ? yield* fetchElements(memory, indices)
    : indices.map((index) => elementOf(memory, index));
  const at = elements.findIndex((value) => typeof value === 'number' && !Number.isFinite(value));
  if (at < 0) return undefined;
  return `element ${formatShape(indices[at])} of ${name} is ${String(elements[at])}`;
}

export function* notPositiveDefinite(
  info: Int32Array,
  failed: number[],
  { call, subject, members, suspects, advisesJitter, minRcond }: FailedCall,
): Steps<Error> {
  if (minRcond) {
    return new NotPositiveDefiniteError(info, failed, illConditioned(call, minRcond, info, failed));
  }
  const [first] = failed;
  const strides = broadcastStrides(members, members.length);
  const member = members.map((size, axis) => Math.floor(first / (strides[axis] || 1)) % size);
  const remedy = `${call}Ex reports this per matrix instead of throwing.`;
  for (const suspect of suspects) {
    const found = yield* findNonFinite(suspect, member, info[first] - 1);
    if (!found) continue;
    const count = info.length === 1 ? '' : `; ${failed.length} of ${info.length} matrices failed`;
    const message = `Expected finite numbers, but ${found}${count}. ${remedy}`;
    return new NotPositiveDefiniteError(info, failed, message);
  }
  const sentences = [
    `Expected ${subject} to be positive definite, but ${leadingMinor(info, failed)}.`,
    suspects.some(({ operand }) => operand.overwritten) &&
      'A NaN or infinity in the input, which is now overwritten, would do the same.',
    advisesJitter && 'If only rounding is to blame, the option jitter adds to the diagonal.',
    remedy,
  ];
  return new NotPositiveDefiniteError(info, failed, sentences.filter(Boolean).join(' '));
}
