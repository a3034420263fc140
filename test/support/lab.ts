// Runs Cholesky cases on one back end and collects every breach of the contract, so that a test
// fails once, with a short list, and not at its first bad case.
import { it } from 'vitest';

import { type Device, openDevice, type Precision, type Tensor } from '../../lib/index.js';
import { addressOf, emptyTensor, resetPeak, withPlan } from '../../lib/internal.js';
import { breachOf, type Outcome, rhoBound } from './contract.js';
import { describeOn, type DeviceId, deviceIds, floatTypes } from './devices.js';
import { countOf } from './elements.js';
import type { Recipe } from './families.js';
import type { FloatType } from './oracle.js';
import { gpuRig, rememberingRig, type Rig } from './rig.js';
import { gpuTestkit } from './testkit.js';
import { planned, runsOn, type Variant, variantsFor } from './variants.js';

/** A suite runs once for each of these unless it names others, held to its bound in contract.ts. */
const precisions = {
  cpu: { float32: ['full'], float64: ['full'] },
  cuda: { float32: ['full', 'float16'], float64: ['full', 'float32'] },
} as const;

/** Device memory beside the operands, as a share of the input, after an allowance of 256 MiB. */
const WORKSPACE_SHARE = 0.6;
/** A float32 copy, and the workspace of that. */
const NARROWED_SHARE = (1 + WORKSPACE_SHARE) / 2;

const hostRig = rememberingRig();

const MOST_LINES = 6;
const MOST_MATRICES_A_LINE = 3;

export interface Setting {
  id: DeviceId;
  dtype: FloatType;
  precision: Precision;
}

/** Whether float64 input may be factored in less. */
export function isNarrowed({ dtype, precision }: Setting): boolean {
  return dtype === 'float64' && precision !== 'full';
}

export function elementBytes({ dtype }: Setting): number {
  return dtype === 'float32' ? 4 : 8;
}

/** The setting's routes as the planner sets them up. */
export function routesFor(setting: Setting): Variant[] {
  return variantsFor(setting).filter(({ plan }) => !plan);
}

/** A batch of inputs. */
export interface Sample {
  a: Tensor;
  nameOf(b: number): string;
  /** The `info` of each matrix that must fail. */
  failures?: Map<number, number>;
  /** Whether matrix b may break down provided that cuSOLVER does. */
  delicate?(b: number): boolean;
}

export interface Mode {
  upper: boolean;
  inPlace: boolean;
}

export const plainMode: Mode = { upper: false, inPlace: false };
/** Each triangle and each placement once. */
export const twoModes: Mode[] = [plainMode, { upper: true, inPlace: true }];
export const allModes: Mode[] = [
  ...twoModes,
  { upper: true, inPlace: false },
  { upper: false, inPlace: true },
];

export class Lab {
  readonly rig: Rig<Tensor>;
  private readonly owned: Tensor[] = [];
  private readonly problems: { n: number; line: string }[] = [];
  private cases = 0;

  constructor(
    readonly setting: Setting,
    readonly device: Device,
    readonly variant: Variant,
    readonly skip: (reason: string) => never,
  ) {
    this.rig = setting.id === 'cuda' ? gpuRig(addressOf) : hostRig;
  }

  /** Disposes the tensor when the test, or the innermost `tidy`, ends. */
  own(tensor: Tensor): Tensor {
    this.owned.push(tensor);
    return tensor;
  }

  async tidy<T>(work: () => Promise<T>): Promise<T> {
    const mark = this.owned.length;
    try {
      return await work();
    } finally {
      for (const tensor of this.owned.splice(mark)) tensor.dispose();
    }
  }

  empty(shape: readonly number[]): Tensor {
    return this.own(emptyTensor(this.device, shape, this.setting.dtype));
  }

  /** A batch shared evenly among the families, in runs. */
  async sample(families: Record<string, Recipe>, batch: number, n: number): Promise<Sample> {
    const entries = Object.entries(families).slice(0, batch);
    const a = this.empty([batch, n, n]);
    const startOf = (index: number): number => Math.ceil((index * batch) / entries.length);
    for (const [index, [, recipe]] of entries.entries()) {
      const run = this.own(a.slice(startOf(index), startOf(index + 1)));
      await this.rig.generate(run, recipe, 100 * n + index);
    }
    const entryOf = (b: number): [string, Recipe] =>
      entries[Math.floor((b * entries.length) / batch)];
    // Scale alone is never a reason to break down, whatever cuSOLVER does.
    return { a, nameOf: (b) => entryOf(b)[0], delicate: (b) => entryOf(b)[1].scale === 1 };
  }

  /** Queues one factorisation by this test's variant. */
  factor(
    a: Tensor,
    options: { upper?: boolean; out?: Tensor } = {},
  ): { factor: Tensor; info: Tensor } {
    const { route, plan: changes } = this.variant;
    const result = withPlan(
      (plan) => ({ ...plan, ...changes }),
      () => a.choleskyEx({ ...options, route, precision: this.setting.precision }),
    );
    this.own(result.info);
    if (!options.out) this.own(result.factor);
    return result;
  }

  /** Counts one case, and records what it finds wrong or throws. */
  async attempt(a: Tensor, detail: string, find: () => Promise<string[]>): Promise<void> {
    this.cases++;
    const found = await this.tidy(find).catch((error: unknown) => [String(error)]);
    if (found.length === 0) return;
    const [batch, n] = a.shape;
    const more = found.length - MOST_MATRICES_A_LINE;
    const shown =
      found.slice(0, MOST_MATRICES_A_LINE).join('; ') + (more > 0 ? `; +${more} more` : '');
    this.problems.push({
      n,
      line: `${this.variant.name} n=${n} batch=${batch} ${detail}: ${shown}`,
    });
  }

  /** Holds the sample to the whole contract in each mode, with NaN in the triangle not to be read. */
  async verify(sample: Sample, modes: Mode[] = allModes): Promise<void> {
    for (const mode of modes) {
      const detail = `${mode.upper ? 'upper' : 'lower'}${mode.inPlace ? ' in place' : ''}`;
      await this.attempt(sample.a, detail, () => this.breaches(sample, mode));
    }
  }

  private async breaches(sample: Sample, { upper, inPlace }: Mode): Promise<string[]> {
    const { rig, device } = this;
    const { a } = sample;
    const input = this.empty(a.shape);
    input.copyFrom(a);
    await rig.poisonUnread(input, upper);
    const out = inPlace ? input : this.empty(a.shape);
    // An element that is never written must not pass for part of a failed matrix.
    if (!inPlace) await rig.fill(out, sample.failures ? 7 : NaN);
    const inputBits = inPlace ? undefined : await rig.fingerprint(input);

    await resetPeak(device);
    const { live } = device.memory();
    const info = (await this.factor(input, { upper, out }).info.read()).data as Int32Array;
    const extra = device.memory().peak - live - info.byteLength;

    const found = await this.judge(sample, { info, ...(await rig.inspect(a, out, upper)) }, upper);
    if (inPlace) return found;
    if ((await rig.fingerprint(input)) !== inputBits) found.unshift('the input was changed');
    const bytes = countOf(a.shape) * elementBytes(this.setting);
    const share = isNarrowed(this.setting) ? NARROWED_SHARE : WORKSPACE_SHARE;
    if (extra > share * bytes + 2 ** 28)
      found.unshift(`took ${extra} bytes beside an input of ${bytes}`);
    return found;
  }

  private async judge(sample: Sample, outcome: Outcome, upper: boolean): Promise<string[]> {
    const bound = rhoBound(this.setting.dtype, this.setting.precision, sample.a.shape[1]);
    const found: string[] = [];
    let peerInfo: Int32Array | undefined;
    for (let b = 0; b < outcome.info.length; b++) {
      let expected = sample.failures?.get(b) ?? 0;
      if (
        expected === 0 &&
        outcome.info[b] > 0 &&
        this.setting.id === 'cuda' &&
        sample.delicate?.(b)
      ) {
        peerInfo ??= await this.cusolverInfo(sample.a, upper);
        if (peerInfo[b] > 0) expected = outcome.info[b];
      }
      const breach = breachOf(outcome, b, bound, expected);
      if (breach) found.push(`[${b}] ${sample.nameOf(b)} ${breach}`);
    }
    return found;
  }

  /** Without cuSOLVER, no breakdown has an excuse. */
  private async cusolverInfo(a: Tensor, upper: boolean): Promise<Int32Array> {
    const [batch, n] = a.shape;
    const addresses = {
      inputs: [await addressOf(a)],
      work: [await addressOf(this.empty(a.shape))],
    };
    try {
      return gpuTestkit().runCusolver({
        ...addresses,
        dtype: this.setting.dtype,
        batch,
        n,
        upper,
        perCall: n > 1024 ? 1 : batch,
      }).info;
    } catch {
      return new Int32Array(batch);
    }
  }

  conclude(): void {
    if (this.cases === 0) throw new Error('This test ran no case');
    if (this.problems.length === 0) return;
    const sizes = [...new Set(this.problems.map(({ n }) => n))];
    const heading = `${this.problems.length} of ${this.cases} cases failed, at n = ${sizes.join(' ')}`;
    const step = Math.ceil(this.problems.length / MOST_LINES);
    const lines = this.problems.filter((_, i) => i % step === 0).map(({ line }) => line);
    const error = new Error([heading, ...lines].join('\n'));
    error.stack = String(error); // The lines say where; a trace would only lead here.
    throw error;
  }
}

export type LabTest = (title: string, body: (lab: Lab) => Promise<void>, variant?: Variant) => void;

/** Declares a suite once for each back end, type and precision. */
export function describeCholesky(
  title: string,
  declare: (test: LabTest, setting: Setting) => void,
  ids: readonly DeviceId[] = deviceIds,
  only?: readonly Precision[],
  dtypes: readonly FloatType[] = floatTypes,
): void {
  const settings = ids.flatMap((id) =>
    dtypes.flatMap((dtype) =>
      (only ?? precisions[id][dtype])
        // On float32 input, 'float32' is 'full'.
        .filter((precision) => precision !== dtype)
        .map((precision) => ({ id, dtype, precision })),
    ),
  );
  for (const setting of settings) {
    const test: LabTest = (name, body, variant = planned) => {
      it(`${name} (${variant.name})`, async ({ skip }) => {
        const device = await openDevice(setting.id);
        if (!runsOn(variant, device.facts)) skip('cuBLASLt is not installed');
        const lab = new Lab(setting, device, variant, skip);
        await lab.tidy(() => body(lab));
        lab.conclude();
      });
    };
    describeOn(setting.id, `${title}, ${setting.dtype}, ${setting.precision}`, () => {
      declare(test, setting);
    });
  }
}
