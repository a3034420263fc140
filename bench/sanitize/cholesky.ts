// Small batches that between them launch every kernel of Cholesky, each with a matrix that fails.
import { choleskyEx, configure, type Device, type Precision } from 'batchlin';

import { breachOf, rhoBound } from '../../test/support/contract.js';
import { contractFamilies, generate } from '../../test/support/families.js';
import { type FloatType, inspect } from '../../test/support/oracle.js';
import { parseVariant, runsOn, type Variant, variantsFor } from '../../test/support/variants.js';
import type { Shape } from '../shapes.js';
import { isGpu, underPlan } from '../workload.js';
import type { Section, Sections } from './section.js';

/** Each size class of the warp route with vector loads, where it has them, and without. */
const WARP_SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 15, 16, 21, 24, 31, 32, 33, 40, 47, 48, 61, 64];

interface Method {
  variant: Variant;
  dtype: FloatType;
  precision: Precision;
}

/** Aligned and odd, with a short first tile and without. Three tiles a side give every kind of tile. */
function shapesOf({ variant: { route, plan }, dtype }: Method, device: Device): Shape[] {
  if (route === 'warp') return WARP_SIZES.map((n) => ({ batch: 9, n }));
  if (route === 'interleaved') return [{ batch: 9, n: 37 }];
  const shapes = [37, 128, 200, 259, 384].map((n) => ({ batch: dtype === 'float32' ? 2 : 3, n }));
  // So many that the resident kernel runs with fewer registers, and that blocks take several.
  const crowd = { batch: 11 * device.facts.multiprocessors, n: 20 };
  return route === 'block' && !plan ? [...shapes, crowd] : shapes;
}

function float32Precisions({ route, plan }: Variant, { facts }: Device): Precision[] {
  if (route === 'warp') return ['full'];
  const hasFloat8 = plan?.cublasLt === true && facts.computeCapability >= 89;
  return hasFloat8 ? ['full', 'float16', 'float8'] : ['full', 'float16'];
}

/** Gives the breaches of the contract. Matrix 1 fails half-way; in float64, matrix 2 is subnormal. */
async function run(
  device: Device,
  { variant, dtype, precision }: Method,
  { batch, n }: Shape,
  upper: boolean,
): Promise<string[]> {
  const data = generate(contractFamilies['kernel+1e-1'], batch, n, dtype);
  const pivot = n >> 1;
  data[n * n + pivot * (n + 1)] = -1;
  if (dtype === 'float64') {
    data.subarray(2 * n * n, 3 * n * n).forEach((value, at, third) => (third[at] = value * 1e-309));
  }

  const a = await device.upload({ data, shape: [batch, n, n] });
  const options = { route: variant.route, upper, precision, out: upper ? a : undefined };
  // The planner keeps FP8 for orders that are too large to watch.
  const plan = precision === 'float8' ? { ...variant.plan, precision } : variant.plan;
  const result = underPlan({ ...variant, plan }, () => a.choleskyEx(options));
  const factor = (await result.factor.read()).data;
  const info = (await result.info.read()).data;
  for (const tensor of new Set([a, result.factor, result.info])) tensor.dispose();

  const outcome = { info, ...inspect(data, factor, n, upper) };
  const bound = rhoBound(dtype, precision, Infinity);
  return Array.from(info.keys()).flatMap((b) => {
    const breach = breachOf(outcome, b, bound, b === 1 ? pivot + 1 : 0);
    return breach
      ? [`n=${n} ${precision} ${upper ? 'upper' : 'lower'} matrix ${b}: ${breach}`]
      : [];
  });
}

function sectionOf(device: Device, methods: Method[], shapes?: Shape[]): Section {
  return async () => {
    const breaches: string[] = [];
    for (const method of methods) {
      for (const shape of shapes ?? shapesOf(method, device)) {
        for (const upper of [false, true])
          breaches.push(...(await run(device, method, shape, upper)));
      }
    }
    return breaches;
  };
}

/** Any variant in float32, also one with changes to its plan. */
export function variantSection(device: Device, variant: Variant): Section {
  const precisions = float32Precisions(variant, device);
  return sectionOf(
    device,
    precisions.map((precision) => ({ variant, dtype: 'float32', precision })),
  );
}

function withoutTensorCores(device: Device): Section {
  const variant = parseVariant('planned');
  const section = sectionOf(
    device,
    (['float32', 'float64'] as const).map((dtype) => ({ variant, dtype, precision: 'full' })),
    [67, 128, 259].map((n) => ({ batch: 3, n })),
  );
  return () => {
    configure({ tensorCores: false });
    return section().finally(() => configure({ tensorCores: undefined }));
  };
}

export function choleskySections(device: Device): Sections {
  const each = (dtype: FloatType, precision: Precision): Method[] =>
    variantsFor({ id: device.kind, dtype, precision })
      .filter((variant) => runsOn(variant, device.facts))
      .map((variant) => ({ variant, dtype, precision }));
  const sections: Sections = new Map();
  for (const { variant } of each('float32', 'full')) {
    sections.set(variant.name, variantSection(device, variant));
  }
  for (const method of each('float64', 'full')) {
    sections.set(`float64/${method.variant.name}`, sectionOf(device, [method]));
  }
  if (isGpu(device)) {
    // Sums are folded every 16 tiles of 64, and this order just reaches a fold.
    const mcta: Method = { variant: parseVariant('mcta'), dtype: 'float64', precision: 'full' };
    sections.set('float64/fold', sectionOf(device, [mcta], [{ batch: 2, n: 1089 }]));
    // Here the ring of the INT8 products goes round, and residues take each other's places.
    const int8: Method = { ...mcta, variant: parseVariant('blocked:int8Tiles=1') };
    sections.set('float64/int8', sectionOf(device, [int8], [{ batch: 2, n: 700 }]));
    const narrowed = [...each('float64', 'float32'), { ...mcta, precision: 'float16' as const }];
    sections.set(
      'narrowed',
      sectionOf(
        device,
        narrowed,
        [37, 200].map((n) => ({ batch: 3, n })),
      ),
    );
  }
  sections.set('noTensorCores', withoutTensorCores(device));
  return sections.set('checkSymmetric', async () => {
    const faults: string[] = [];
    for (const dtype of ['float32', 'float64'] as const) {
      const data = generate(contractFamilies.covariance, 3, 37, dtype);
      const a = await device.upload({ data, shape: [3, 37, 37] });
      const { info } = await choleskyEx(a, { checkSymmetric: true });
      if ((await info.read()).data.some(Boolean)) faults.push(`a breakdown in ${dtype}`);
    }
    return faults;
  });
}
