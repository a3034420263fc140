// The types of results, as a user of the built package sees them. tsc checks this; nothing runs it.
import type stdlib from '@stdlib/ndarray-base-ctor';
import * as batchlin from 'batchlin';
import type { Device, HostArray, Lease, QuantizedArray, Tensor, Weights } from 'batchlin';
import { expectTypeOf } from 'vitest';

type Singles = HostArray<Float32Array>;
type Doubles = HostArray<Float64Array>;
type Integers = HostArray<Int32Array>;

declare const singles: Singles;
declare const doubles: Doubles;
declare const tensor: Tensor<'float32'>;
declare const device: Device;
declare const weights: Weights;

export async function factors(): Promise<void> {
  expectTypeOf(await batchlin.cholesky(singles)).toEqualTypeOf<Singles>();
  expectTypeOf(batchlin.choleskySync([[1]])).toEqualTypeOf<Doubles>();
  expectTypeOf(await batchlin.cholesky(tensor)).toEqualTypeOf<Tensor<'float32'>>();
  const { factor, info, jitter } = await batchlin.choleskyEx(singles);
  expectTypeOf(factor).toEqualTypeOf<Singles>();
  expectTypeOf(info).toEqualTypeOf<Integers>();
  expectTypeOf(jitter).toEqualTypeOf<Doubles>();
  expectTypeOf(tensor.choleskyEx().info).toEqualTypeOf<Tensor<'int32'>>();
  expectTypeOf(await batchlin.choleskyLogDet(singles)).toEqualTypeOf<Doubles>();
  expectTypeOf(await batchlin.choleskyUpdate(singles, singles)).toEqualTypeOf<Singles>();
}

export async function solves(): Promise<void> {
  const bare = await batchlin.choleskySolve(singles.data, singles.data, { n: 2 });
  expectTypeOf(bare).toEqualTypeOf<Singles>();
  expectTypeOf(batchlin.solveSpdSync([[1]], singles.data)).toEqualTypeOf<Doubles>();
  expectTypeOf(await batchlin.solveTriangular(singles, doubles)).toEqualTypeOf<Doubles>();
  expectTypeOf(await batchlin.choleskyInverse(singles)).toEqualTypeOf<Singles>();
  expectTypeOf(await batchlin.solveSpd(tensor, singles)).toExtend<Tensor>();
}

export async function products(): Promise<void> {
  expectTypeOf(await batchlin.matmul(singles, singles.data)).toEqualTypeOf<Singles>();
  const widened = await batchlin.matmul(singles, singles, { residual: doubles });
  expectTypeOf(widened).toEqualTypeOf<Doubles>();
  expectTypeOf(await batchlin.matmul(singles, tensor)).toExtend<Tensor>();
  expectTypeOf(await batchlin.linear(singles.data, weights)).toEqualTypeOf<Singles>();
  const blocks = await batchlin.quantize(singles, 'Q8_0');
  expectTypeOf(blocks).toEqualTypeOf<QuantizedArray>();
  expectTypeOf(await batchlin.linear([1], blocks)).toEqualTypeOf<Singles>();
  expectTypeOf(await batchlin.dequantize(blocks)).toEqualTypeOf<Singles>();
}

export async function chains(): Promise<void> {
  let x = tensor;
  x = x.matmul(tensor, { residual: tensor });
  x = tensor.choleskySolve(x);
  x = tensor.solveTriangular(x);
  x = tensor.solveSpdEx(x).solution;
  x = x.choleskyUpdateEx(tensor).factor;
  x = x.linear(tensor);
  x = await batchlin.matmul(x, singles);
  x = (await batchlin.solveSpdEx(tensor, x)).solution;
  x = await batchlin.choleskyInverse(x);
  expectTypeOf(await x.item()).toBeNumber();
  const wide = x.astype('float64');
  expectTypeOf(x.matmul(x, { gate: wide })).toEqualTypeOf<Tensor<'float32' | 'float64'>>();
  const { factor, info } = batchlin.choleskyUpdateExSync(singles, doubles);
  expectTypeOf(factor).toEqualTypeOf<Doubles>();
  expectTypeOf(info).toEqualTypeOf<Integers>();
}

export async function selections(): Promise<void> {
  const { values, indices } = await batchlin.topK(singles, 1);
  expectTypeOf(values).toEqualTypeOf<Singles>();
  expectTypeOf(indices).toEqualTypeOf<Integers>();
  expectTypeOf(batchlin.topKSync(tensor, 1).indices).toEqualTypeOf<Tensor<'int32'>>();
  const routing = await batchlin.moeRoute(singles, singles, { topK: 1 });
  expectTypeOf(routing.ids).toEqualTypeOf<Integers>();
}

export async function memory(): Promise<void> {
  expectTypeOf(await batchlin.pinned([2])).toEqualTypeOf<Singles>();
  const onDevice = await batchlin.createRing({ shape: [4], slots: 1, device });
  const lease = await batchlin.cholesky(singles, { out: onDevice });
  expectTypeOf(lease).toEqualTypeOf<Lease<Tensor<'float32'>>>();
  const top = await batchlin.topK(singles, 1, { out: onDevice });
  expectTypeOf(top.values).toEqualTypeOf<Lease<Tensor<'float32'>>>();
  expectTypeOf(top.indices).toEqualTypeOf<Tensor<'int32'>>();
  const out = await batchlin.createRing({ shape: [4], dtype: 'float64', slots: 1 });
  expectTypeOf(await batchlin.cholesky([[1]], { out })).toEqualTypeOf<Lease<Doubles>>();
  const { factor, info } = await batchlin.choleskyEx(doubles.data, { n: 1, out });
  expectTypeOf(factor).toEqualTypeOf<Lease<Doubles>>();
  expectTypeOf(info).toEqualTypeOf<Integers>();
}

export async function mistakes(): Promise<void> {
  // @ts-expect-error There is no such option.
  await batchlin.cholesky(singles, { lower: true });
  // @ts-expect-error A method takes only tensors.
  tensor.matmul(singles);
  // @ts-expect-error A method cannot wait.
  tensor.choleskyEx({ signal: AbortSignal.abort() });
  // @ts-expect-error This format is only read.
  await batchlin.quantize(singles, 'Q6_K');
}

/** As numpy-ts declares its arrays. Its own declarations resolve only under a bundler's rules. */
interface NumpyArray {
  readonly data: Float32Array | Float64Array | BigInt64Array;
  readonly shape: readonly number[];
  readonly strides: readonly number[];
}

export async function views(a: NumpyArray, b: ReturnType<typeof stdlib>): Promise<void> {
  expectTypeOf(b).not.toBeAny();
  expectTypeOf(await batchlin.matmul(a, b, { out: a })).toExtend<HostArray>();
  expectTypeOf(await batchlin.cholesky(a)).toExtend<HostArray>();
  expectTypeOf(await batchlin.cholesky(b)).toExtend<HostArray>();
}
