// The native calls of the tensor methods, as strided.h, gather.h, join.h and lines.h in native/ops
// read them.
import { DTYPE_CODES } from '../../dtype.js';
import { invalid } from '../../errors.js';
import { nativeCall, placeOf } from '../../runtime/operations.js';
import type { Launch, StridedArguments } from '../../runtime/operations.js';
import { broadcastStrides, coalesce, elementsOf, formatShape, type Shape } from '../../shape.js';
import type { Tensor } from '../../tensor.js';

// These three follow native/core/strided.h.
const MOST_AXES = 8;
const MAP_OPS = [
  ...(['copy', 'exp', 'log', 'sqrt', 'sin', 'cos', 'abs', 'neg', 'isFinite'] as const),
  ...(['tanh', 'sigmoid', 'silu', 'gelu', 'log1p', 'expm1'] as const),
  ...(['add', 'sub', 'mul', 'div', 'maximum', 'minimum', 'pow'] as const),
  ...(['gt', 'ge', 'eq', 'ne', 'normal'] as const),
  ...(['where', 'rescale', 'keep', 'weigh', 'ramp', 'uniform'] as const),
];
const REDUCE_OPS = [
  ...(['sum', 'max', 'argmax', 'logSumExp', 'mean', 'min', 'argmin'] as const),
  ...(['squaredDistance', 'rootMeanSquare', 'norm'] as const),
];
// As in native/core/join.h.
const MOST_PIECES = 7;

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

function layOut(shape: Shape, operands: readonly Strided[]): [sizes: number[], StridedArguments[]] {
  const sizes = [...shape];
  const strides = operands.map((operand) => [...operand.strides]);
  coalesce(sizes, strides);
  if (sizes.length > MOST_AXES) {
    const expected = `of shapes that broadcast in at most ${MOST_AXES} runs of axes`;
    const received = `${sizes.length} in ${formatShape(shape)}`;
    throw invalid('ERR_SHAPE', 'the operands', expected, received);
  }
  if (sizes.length === 0) for (const axes of [sizes, ...strides]) axes.push(1);

  const list = operands.map(({ value }, at): StridedArguments =>
    typeof value === 'number'
      ? [strides[at], false, value]
      : [strides[at], true, DTYPE_CODES[value.dtype], elementsOf(value.shape)],
  );
  return [sizes, list];
}

function post(launch: Launch, inputs: readonly Pick<Strided, 'value'>[], out: Tensor): void {
  const places = inputs.map(({ value }) =>
    typeof value === 'number' ? undefined : placeOf(value),
  );
  out.device.queue.post(nativeCall(launch, [placeOf(out)], places));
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
  const [sizes, operands] = layOut(shape, [{ value: out, strides }, ...inputs]);
  post(['map', [MAP_OPS.indexOf(op), sizes.length, sizes, operands]], inputs, out);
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
  const [sizes, operands] = layOut(shape, [dense, ...inputs]);
  const [code, steps] = [REDUCE_OPS.indexOf(op), inputs.map(({ step }) => step)];
  post(['reduce', [code, length, eps, steps, sizes.length, sizes, operands]], inputs, out);
}

/** Queues the pick of an element of `x` for each of `shape`, among `length` that lie a step apart. */
export function postGather(
  x: Required<Strided<Tensor>>,
  indices: Strided<Tensor>,
  length: number,
  out: Tensor,
  shape: Shape,
): void {
  if (out.bytes === 0) return;
  const [sizes, operands] = layOut(shape, [x, indices]);
  post(['gather', [length, x.step, sizes.length, sizes, operands]], [x, indices], out);
}

/** Queues the pieces side by side. All have `rows` rows, the type of `out`, and some elements. */
export function postJoin(pieces: readonly Tensor[], rows: number, out: Tensor): void {
  const widthOf = ({ shape }: Tensor): number => elementsOf(shape) / rows;
  const [dtype, to] = [DTYPE_CODES[out.dtype], placeOf(out)];
  for (let first = 0, left = 0; first < pieces.length; first += MOST_PIECES) {
    const some = pieces.slice(first, first + MOST_PIECES);
    const widths = some.map(widthOf);
    const launch: Launch = ['join', [dtype, rows, widthOf(out), left, some.length, widths]];
    const inputs = [left > 0 ? to : undefined, ...some.map(placeOf)];
    out.device.queue.post(nativeCall(launch, [to], inputs));
    for (const width of widths) left += width;
  }
}

/** Queues `op` along the middle one of three axes. */
export function postLines(op: 'softmax' | 'cumsum', x: Tensor, sizes: Shape, out: Tensor): void {
  if (out.bytes > 0) post([op, [sizes, DTYPE_CODES[x.dtype]]], [{ value: x }], out);
}
