// One shape's matrices on the device, and batchlin's checked time on them.
import type { CholeskyMethodOptions, Device, Precision, Tensor } from 'batchlin';
import { addressOf, emptyTensor, withPlan } from '#internal';

import { breachOf, rhoBound } from '../test/support/contract.js';
import { contractFamilies } from '../test/support/families.js';
import type { FloatType } from '../test/support/oracle.js';
import { gpuRig, hostRig, type Rig } from '../test/support/rig.js';
import { gpuTestkit } from '../test/support/testkit.js';
import type { Variant } from '../test/support/variants.js';
import { MIB, type Shape } from './shapes.js';
import { type Effort, medianOf } from './timing.js';

/** Inputs rotate over this much memory, so that no call finds its own in the GPU's cache. */
export const ROTATION_BYTES = 256 * MIB;
const MOST_COPIES = 50;

export interface Setup {
  device: Device;
  dtype: FloatType;
}

export interface Method {
  variant: Variant;
  precision: string;
  upper?: boolean;
}

export interface Measurement {
  /** Per call. */
  milliseconds: number;
  rho: number;
}

export function isGpu(device: Device): boolean {
  return device.kind === 'cuda';
}

export function rigOf(device: Device): Rig<Tensor> {
  return isGpu(device) ? gpuRig(addressOf) : hostRig;
}

export class Workload {
  readonly inputs: Tensor[] = [];
  readonly outputs: Tensor[] = [];
  /** Of one input. */
  readonly bytes: number;
  private readonly rig: Rig<Tensor>;

  private constructor(
    readonly setup: Setup,
    readonly shape: Shape,
  ) {
    this.bytes = shape.batch * shape.n ** 2 * (setup.dtype === 'float32' ? 4 : 8);
    this.rig = rigOf(setup.device);
  }

  /** Lends `use` a workload, and frees it afterwards. */
  static async with<T>(
    setup: Setup,
    shape: Shape,
    use: (workload: Workload) => Promise<T>,
    mostCopies = MOST_COPIES,
  ): Promise<T> {
    const workload = new Workload(setup, shape);
    try {
      await workload.generate(mostCopies);
      return await use(workload);
    } finally {
      for (const tensor of [...workload.inputs, ...workload.outputs]) tensor.dispose();
    }
  }

  private async generate(mostCopies: number): Promise<void> {
    const { device, dtype } = this.setup;
    const { batch, n } = this.shape;
    const fitting = Math.max(1, Math.min(mostCopies, Math.floor(ROTATION_BYTES / this.bytes)));
    // JavaScript would spend far longer on a large covariance matrix than the benchmark does.
    const family = contractFamilies[isGpu(device) ? 'covariance' : 'kernel+1e-1'];
    for (let copy = 0; copy < (isGpu(device) ? fitting : 1); copy++) {
      this.inputs.push(emptyTensor(device, [batch, n, n], dtype));
      this.outputs.push(emptyTensor(device, [batch, n, n], dtype));
      await this.rig.generate(this.inputs[copy], family, copy);
    }
  }

  /** Throws if a result of the last pass breaks the contract. */
  async measure(method: Method, effort: Effort, hopeless = Infinity): Promise<Measurement> {
    const { device } = this.setup;
    const testkit = isGpu(device) ? gpuTestkit() : undefined;
    const flushCache = testkit?.flushCache.bind(testkit);
    const infos: Tensor[] = [];
    const dropInfos = (): void => infos.splice(0).forEach((info) => info.dispose());
    const factorAll = (): void => {
      this.inputs.forEach((a, copy) => {
        infos.push(a.choleskyEx({ ...optionsOf(method), out: this.outputs[copy] }).info);
      });
    };
    const pass = async (): Promise<number> => {
      dropInfos();
      await device.synchronize();
      flushCache?.();
      const milliseconds = await device.time(() => underPlan(method.variant, factorAll));
      return milliseconds / this.inputs.length;
    };
    try {
      for (const output of this.outputs) await this.rig.fill(output, NaN);
      const milliseconds = await medianOf(pass, effort, hopeless);
      return { milliseconds, rho: await this.worstRho(infos, method) };
    } finally {
      dropInfos();
    }
  }

  private async worstRho(infos: Tensor[], { precision, upper = false }: Method): Promise<number> {
    const bound = rhoBound(this.setup.dtype, precision, this.shape.n);
    let worst = 0;
    for (const [copy, a] of this.inputs.entries()) {
      const info = (await infos[copy].read()).data as Int32Array;
      const outcome = { info, ...(await this.rig.inspect(a, this.outputs[copy], upper)) };
      for (let b = 0; b < info.length; b++) {
        const breach = breachOf(outcome, b, bound);
        if (breach) throw new Error(`matrix ${b}: ${breach}`);
        worst = Math.max(worst, outcome.rho[b]);
      }
    }
    return worst;
  }
}

export function optionsOf({
  variant,
  precision,
  upper,
}: Method): Pick<CholeskyMethodOptions, 'route' | 'precision' | 'upper'> {
  return { route: variant.route, precision: precision as Precision, upper };
}

/** Runs `work`, which must be synchronous, with the variant's changes to every plan. */
export function underPlan<T>({ plan: changes }: Variant, work: () => T): T {
  return changes ? withPlan((plan) => ({ ...plan, ...changes }), work) : work();
}
