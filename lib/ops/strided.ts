// The native calls of the generic map and reduction, as native/binding/strided.cc reads them.
import type { Dtype } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Memory } from '../runtime/addon.js';
import { broadcastStrides, coalesce, elementsOf, formatShape, type Shape } from '../shape.js';
import type { Tensor } from '../tensor.js';
import { operandOf } from './places.js';

// These four follow native/core/strided.h.
const MOST_AXES = 8;
export const ELEMENTS: readonly Dtype[] = ['float32', 'float64', 'float16', 'int32'];
const MAP_OPS = [
  ...(['copy', 'exp', 'log', 'sqrt', 'sin', 'cos'] as const),
  ...(['add', 'sub', 'mul', 'div', 'maximum', 'minimum', 'normal'] as const),
  ...(['where', 'rescale'] as const),
];
const REDUCE_OPS = [
  ...(['sum', 'max', 'argmax', 'logSumExp'] as const),
  ...(['squaredDistance', 'rootMeanSquare'] as const),
];

export type MapOp = (typeof MAP_OPS)[number];
export type ReduceOp = (typeof REDUCE_OPS)[number];

/** An operand, seen along the axes of a call. A number grows by its strides. */
export interface Strided<Value = Tensor | number> {
  readonly value: Value;
  readonly strides: readonly number[];
  /** In a reduction, the stride from one term to the next. */
  readonly step?: number;
}

/** `value`, broadcast to `rank` axes. */
export function spread<Value extends Tensor | number>(value: Value, rank: number): Strided<Value> {
  return { value, strides: broadcastStrides(typeof value === 'number' ? [] : value.shape, rank) };
}

function operandArguments(shape: Shape, operands: readonly Strided[]): (Memory | boolean)[] {
  const sizes = [...shape];
  const strides = operands.map((operand) => [...operand.strides]);
  coalesce(sizes, strides);
  if (sizes.length > MOST_AXES) {
    const expected = `of shapes that broadcast in at most ${MOST_AXES} runs of axes`;
    throw invalid(
      'ERR_SHAPE',
      'the operands',
      expected,
      `${sizes.length} in ${formatShape(shape)}`,
    );
  }
  if (sizes.length === 0) for (const axes of [sizes, ...strides]) axes.push(1);

  const list: (Memory | boolean)[] = [sizes.length, ...sizes];
  operands.forEach(({ value, step }, at) => {
    list.push(...strides[at]);
    if (step !== undefined) list.push(step);
    if (at > 0) list.push(typeof value !== 'number');
    if (typeof value === 'number') list.push(value);
    else list.push(ELEMENTS.indexOf(value.dtype), elementsOf(value.shape), ...operandOf(value));
  });
  return list;
}

/** Queues `op` on each element of `shape`. By default `out` is dense. */
export function postMap(
  op: MapOp,
  inputs: readonly Strided[],
  out: Tensor,
  shape = out.shape,
  strides = spread(out, shape.length).strides,
): void {
  if (out.bytes === 0) return;
  const list = operandArguments(shape, [{ value: out, strides }, ...inputs]);
  out.device.queue.post((native, reported) => native.map(reported, MAP_OPS.indexOf(op), ...list));
}

/** Queues a fold of `length` terms into each element of `out`. */
export function postReduce(
  op: ReduceOp,
  inputs: readonly Required<Strided>[],
  length: number,
  out: Tensor,
  { shape = out.shape, eps = 0 } = {},
): void {
  if (out.bytes === 0) return;
  const dense = { value: out, strides: broadcastStrides(shape, shape.length) };
  const list = operandArguments(shape, [dense, ...inputs]);
  out.device.queue.post((native, reported) =>
    native.reduce(reported, REDUCE_OPS.indexOf(op), length, eps, ...list),
  );
}
