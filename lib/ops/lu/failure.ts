// Words the error for matrices that cannot be solved, and looks for a NaN behind it.
import type { Operand } from '../../call/index.js';
import { BatchlinError, SingularMatrixError } from '../../errors.js';
import { fromFloat16 } from '../../host/float16.js';
import type { Source } from '../../host/source.js';
import { PAUSE, type Steps } from '../../runtime/steps.js';
import { batchAxesOf, broadcastStrides, formatShape, type Shape } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { isTensor } from '../../tensor-checks.js';
import { readTensor } from '../../tensor-transfers.js';
import { illConditioned } from '../solve/condition.js';

/** About as many elements are looked at between two turns of the event loop. */
const SLICE = 2 ** 18;

type Found = { at: Shape; value: unknown } | undefined;

const isBad = (value: unknown): boolean => typeof value === 'number' && !Number.isFinite(value);

function* searchSource(source: Source, member: Shape, n: number): Steps<Found> {
  for (let row = 0; row < n; row++) {
    if (row > 0 && row % Math.ceil(SLICE / n) === 0) yield PAUSE;
    const { values, start, step } = source.row([...member, row]);
    for (let column = 0; column < n; column++) {
      const stored = values[start + column * step];
      const value = source.dtype === 'float16' ? fromFloat16(stored as number) : stored;
      if (isBad(value)) return { at: [row, column], value };
    }
  }
  return undefined;
}

/** Finds nothing if the tensor has since been disposed or spoiled. */
function* searchTensor(tensor: Tensor, flat: number, n: number): Steps<Found> {
  const { device } = tensor;
  const rows = Math.ceil(SLICE / n);
  for (let top = 0; top < n; top += rows) {
    let band: Tensor | undefined;
    try {
      const [start, end] = [flat * n + top, flat * n + Math.min(top + rows, n)];
      const copy = (): Tensor => tensor.reshape([-1, n]).slice(start, end).astype('float64');
      band = device.keep(device.scope(copy));
      const data = (yield* readTensor(band)).data as Float64Array;
      const at = data.findIndex(isBad);
      if (at >= 0) return { at: [top + Math.floor(at / n), at % n], value: data[at] };
    } catch (error) {
      if (error instanceof BatchlinError) return undefined;
      throw error;
    } finally {
      band?.dispose();
    }
  }
  return undefined;
}

/** Such as "element [2, 0] of a is NaN", if matrix `flat` has one. */
function* findNonFinite(a: Operand, flat: number, n: number): Steps<string | undefined> {
  if (a.overwritten) return undefined;
  const axes = batchAxesOf(a.shape);
  const strides = broadcastStrides(axes, axes.length);
  const member = axes.map((size, axis) => Math.floor(flat / (strides[axis] || 1)) % size);
  const memory = a.memory as Tensor | Source;
  const found = yield* isTensor(memory)
    ? searchTensor(memory, flat, n)
    : searchSource(memory, member, n);
  return found && `element ${formatShape([...member, ...found.at])} of a is ${String(found.value)}`;
}

export function* singular(
  call: string,
  a: Operand,
  minRcond: number,
  info: Int32Array,
  failed: number[],
): Steps<Error> {
  const [first] = failed;
  const n = a.shape[a.shape.length - 1];
  const reject = (message: string): Error => new SingularMatrixError(info, failed, message);
  if (info[first] > n) return reject(illConditioned(call, minRcond, info, failed));

  const remedy = `${call}Ex reports this per matrix instead of throwing.`;
  const count = `${failed.length} of ${info.length} matrices failed`;
  const found = yield* findNonFinite(a, first, n);
  if (found) {
    const others = info.length === 1 ? '' : `; ${count}`;
    return reject(`Expected finite numbers, but ${found}${others}. ${remedy}`);
  }
  const which = info.length === 1 ? 'its' : `${count}; in matrix ${first}`;
  const sentences = [
    `Expected a to be nonsingular, but ${which} pivot ${info[first]} is zero, or has overflowed.`,
    a.overwritten && 'A NaN or infinity in the input, which is now overwritten, would do the same.',
    `${call === 'inv' ? 'pinv' : 'lstsq'} takes singular matrices.`,
    remedy,
  ];
  return reject(sentences.filter(Boolean).join(' '));
}
