// The dense product on the device of its tensors, awaited.
import type { Device } from '../device.js';
import type { Source } from '../host/source.js';
import type { Steps } from '../runtime/steps.js';
import type { Tensor } from '../tensor.js';
import { launchMatmul } from './matmul-launch.js';
import { mapInputs, planMatmulTask, type MatmulCall } from './matmul-options.js';
import { checkTensorOut } from './matmul-tensor.js';
import { runOnDevice, type DeviceWork } from './on-device.js';
import { logRoute } from './route-log.js';

export function matmulOnDevice(
  { task, inputs, watch }: MatmulCall<Source | Tensor>,
  device: Device,
  place: unknown,
): Steps<Tensor> {
  const out = checkTensorOut(place, task, inputs, device);
  const plan = planMatmulTask(task, device);
  logRoute('matmul', { device, plan });
  const work: DeviceWork = {
    shape: task.layout.shape,
    dtype: task.dtype,
    watch,
    launch: (locate, to, cell) => launchMatmul(task, plan, mapInputs(inputs, locate), to, cell),
  };
  return runOnDevice(work, device, out);
}
