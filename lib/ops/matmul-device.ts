// The dense product on the device of its tensors, awaited. Host operands go there for the call.
import type { Device } from '../device.js';
import { sizeOf } from '../dtype.js';
import { BatchlinError } from '../errors.js';
import type { Source } from '../host/source.js';
import type { WatchCell } from '../runtime/addon.js';
import { runJobs } from '../runtime/jobs.js';
import type { Request } from '../runtime/queue.js';
import type { Steps } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import { elementsOf } from '../shape.js';
import { isTensor, Tensor } from '../tensor.js';
import { launchMatmul } from './matmul-launch.js';
import { mapInputs, planMatmulTask, type MatmulCall } from './matmul-options.js';
import { checkTensorOut } from './matmul-tensor.js';
import { operandOf, requestUpload, type Operand } from './places.js';

/** Copies of host operands. They take their place in the queue at once, which keeps call order. */
class Uploads {
  readonly #device: Device;
  readonly #copies: Storage[] = [];
  readonly #requests: Request[] = [];

  constructor(device: Device) {
    this.#device = device;
  }

  add(source: Source): Operand {
    const copy = new Storage(this.#device, elementsOf(source.shape) * sizeOf(source.dtype));
    this.#copies.push(copy);
    const place = operandOf(copy);
    this.#requests.push(requestUpload(this.#device, place, source, source.dtype));
    return place;
  }

  /** An operand that cannot be converted never reaches the device, which so cannot know. */
  requireNoneFailed(): void {
    if (!this.#requests.some((request) => request.failed)) return;
    throw new BatchlinError('ERR_ABORTED', 'An operand did not reach the device.');
  }

  /** Ends once no host memory is in use, with the error of the first upload that failed. */
  *finish(): Steps<void> {
    for (const copy of this.#copies) copy.release();
    for (const request of this.#requests) while (!request.settled) yield request;
    for (const request of this.#requests) yield* request.value();
  }
}

function* multiply(
  { task, inputs, watch }: MatmulCall<Source | Tensor>,
  device: Device,
  result: Tensor | Storage,
): Steps<void> {
  const plan = planMatmulTask(task, device);
  const uploads = new Uploads(device);
  try {
    const operands = mapInputs(inputs, (input) =>
      isTensor(input) ? operandOf(input) : uploads.add(input),
    );
    const submit = (cell?: WatchCell): Request => {
      const launch = launchMatmul(task, plan, operands, operandOf(result), cell);
      return device.queue.request((native, reported) => {
        uploads.requireNoneFailed();
        return launch(native, reported);
      });
    };
    yield* runJobs([submit], watch);
  } finally {
    yield* uploads.finish();
  }
  watch?.report(1);
}

export function* matmulOnDevice(
  call: MatmulCall<Source | Tensor>,
  device: Device,
  place: unknown,
): Steps<Tensor> {
  const { task, inputs } = call;
  const out = checkTensorOut(place, task, inputs, device);
  if (out) {
    yield* multiply(call, device, out);
    return out;
  }
  // Bare storage until the end, so that a scope that ends meanwhile does not take it.
  const storage = new Storage(device, task.elements * sizeOf(task.dtype));
  try {
    yield* multiply(call, device, storage);
  } catch (error) {
    storage.release();
    throw error;
  }
  return new Tensor(device, task.layout.shape, task.dtype, storage);
}
