// Moves a tensor's content to and from the host, in call order.
import { allocate, type ArrayOfDtype, type Dtype } from './dtype.js';
import { invalid } from './errors.js';
import { fromFloat16 } from './host/float16.js';
import { borrow, copyDense, requireLength } from './host/copying.js';
import { nest, requireNestable, type Nested } from './host/looking.js';
import { hostArray } from './host/out.js';
import { toSource } from './host/source.js';
import type { HostArray } from './host/types.js';
import { refuseHostCall } from './runtime/capture.js';
import { placeOf } from './runtime/operations.js';
import type { Steps } from './runtime/steps.js';
import { withinTimeout } from './runtime/tasks.js';
import { elementsOf, formatShape, requireShape } from './shape.js';
import type { Tensor } from './tensor.js';
import { isTensor } from './tensor-checks.js';

/** kLargestPlainCopy of cuda/host/link.cc: up to here, no threads share a copy. */
const PLAIN_COPY_BYTES = 2 ** 18;

export function* readTensor<D extends Dtype>(tensor: Tensor<D>): Steps<HostArray<ArrayOfDtype[D]>> {
  const { device, shape, dtype } = tensor;
  refuseHostCall('read() or readSync()', device.queue);
  const from = placeOf(tensor);
  const data = allocate(dtype, elementsOf(shape), 'overwritten');
  const request = device.queue.request((native, reported) =>
    native.download(reported, data, ...from),
  );
  yield* withinTimeout(request.sparesCore(tensor.bytes <= PLAIN_COPY_BYTES));
  return hostArray(data, shape, dtype) as HostArray<ArrayOfDtype[D]>;
}

export function* readItem(tensor: Tensor): Steps<number> {
  refuseHostCall('item()', tensor.device.queue);
  if (elementsOf(tensor.shape) !== 1) {
    const received = `one of shape ${formatShape(tensor.shape)}; read() gives them all`;
    throw invalid('ERR_SHAPE', 'the tensor of item()', 'of one element', received);
  }
  const [element] = (yield* readTensor(tensor)).data;
  return tensor.dtype === 'float16' ? fromFloat16(element) : element;
}

export function* readNested(tensor: Tensor): Steps<Nested> {
  refuseHostCall('toArray()', tensor.device.queue);
  requireNestable(tensor.shape);
  return yield* nest(toSource(yield* readTensor(tensor), 'the tensor'));
}

/** Takes its place in the queue at once, also if the data has yet to be converted. */
export function* writeTensor(tensor: Tensor, host: unknown): Steps<void> {
  const { device, shape, dtype } = tensor;
  refuseHostCall('write()', device.queue);
  const to = placeOf(tensor);
  if (isTensor(host)) throw invalid('ERR_DTYPE', 'host', 'host data', 'a tensor; use copyFrom');
  const source = toSource(host, 'host', { shape: () => shape, dtype });
  requireShape('host', source.shape, shape);
  if (!source.untyped && (source.dtype === 'int32') !== (dtype === 'int32')) {
    throw invalid('ERR_DTYPE', 'host', dtype, source.dtype);
  }
  const borrowed = borrow(source, dtype);
  const data = borrowed ?? allocate(dtype, elementsOf(shape), 'overwritten');
  requireLength(data, elementsOf(shape), 'host');
  const prepare = borrowed ? undefined : copyDense(data, dtype, source);
  yield* device.queue
    .request((native, reported) => native.upload(reported, data, ...to), prepare)
    .value();
}
