// One shape's float32 matrices, both on the host and on the device, and the judge of their factors.
import {
  cholesky,
  createRing,
  type Device,
  explain,
  type HostArray,
  pinned,
  type Tensor,
} from 'batchlin';

import { breachOf, rhoBounds } from '../../test/support/contract.js';
import { parseShapes, type Shape } from '../shapes.js';
import { isGpu, rigOf, Workload } from '../workload.js';

export type Matrices = HostArray<Float32Array>;

export interface Sample {
  /** In ordinary memory. */
  plain: Matrices;
  tensor: Tensor;
  /** The worst ρ, found where `tensor` lives. Throws if `factor` breaks the contract. */
  rhoOf: (factor: HostArray) => Promise<number>;
}

export function hostShapes(device: Device): Shape[] {
  return parseShapes(
    isGpu(device) ? '4096x32 256x128 640x512 1x4096 1x16384' : '512x32 16x128 1x512',
  );
}

/** The id of the device that 'auto' gives a host call. */
export async function autoChoice({ batch, n }: Shape): Promise<string> {
  return (await explain('cholesky', { shape: [batch, n, n], device: 'auto' })).device;
}

export function withSample<T>(
  device: Device,
  shape: Shape,
  use: (sample: Sample) => Promise<T>,
): Promise<T> {
  const lend = async ({ inputs: [tensor], outputs: [scratch] }: Workload): Promise<T> => {
    const rhoOf = async (factor: HostArray): Promise<number> => {
      await scratch.write(factor);
      // cholesky() resolves only if every info is 0.
      const info = new Int32Array(shape.batch);
      const outcome = { info, ...(await rigOf(device).inspect(tensor, scratch, false)) };
      for (let b = 0; b < shape.batch; b++) {
        const breach = breachOf(outcome, b, rhoBounds.full(shape.n));
        if (breach) throw new Error(`matrix ${b}: ${breach}`);
      }
      return outcome.rho.reduce((worst, rho) => Math.max(worst, rho), 0);
    };
    return use({ plain: (await tensor.read()) as Matrices, tensor, rhoOf });
  };
  return Workload.with({ device, dtype: 'float32' }, shape, lend, 1);
}

export type Leased = HostArray & { release(): void };

/** Lends a call that factors a pinned copy of `plain` into a ring of one slot. */
export async function withRingCall<T>(
  device: Device,
  plain: Matrices,
  use: (call: () => Promise<Leased>) => Promise<T>,
): Promise<T> {
  const input = await pinned(plain.shape, 'float32');
  input.data.set(plain.data);
  const ring = await createRing({ shape: plain.shape, dtype: 'float32', slots: 1 });
  try {
    return await use(() => cholesky(input, { device, out: ring }));
  } finally {
    ring.dispose();
  }
}
