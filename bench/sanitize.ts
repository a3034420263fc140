// Launches each GPU kernel a few times at small sizes, for compute-sanitizer to watch.
//
//   compute-sanitizer --tool memcheck node build/js/bench/sanitize.js [name ...]
//
// A name is a variant of Cholesky, or matmul, or linear; none stands for all. With --device cpu it
// takes the CPU's routes.
//
// Matrices are made and judged on the host, so the sanitizer sees only the library's kernels.
import { parseArgs } from 'node:util';

import { choleskyEx, type Device, openDevice, type Precision } from 'batchlin';

import { breachOf, rhoBounds } from '../test/support/contract.js';
import { contractFamilies, generate } from '../test/support/families.js';
import { inspect } from '../test/support/oracle.js';
import { parseVariant, runsOn, type Variant, variants } from '../test/support/variants.js';
import { choice } from './options.js';
import { isProductGroup } from './products/groups.js';
import { launchProducts } from './products/sanitize.js';
import { PRODUCT_GROUPS, type Shape } from './shapes.js';
import { underPlan } from './workload.js';

const MOST_SHOWN = 12;

/** Each size class of the warp route with vector loads, where it has them, and without. */
const WARP_SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 15, 16, 21, 24, 31, 32, 33, 40, 47, 48, 61, 64];

/** Aligned and odd, with a short first tile and without. Three tiles a side give every kind of tile. */
function shapesOf({ route, plan }: Variant, device: Device): Shape[] {
  if (route === 'warp') return WARP_SIZES.map((n) => ({ batch: 9, n }));
  const shapes = [37, 128, 200, 259, 384].map((n) => ({ batch: 2, n }));
  // So many that the resident kernel runs with fewer registers.
  const crowd = { batch: 11 * device.facts.multiprocessors, n: 20 };
  return route === 'block' && !plan ? [...shapes, crowd] : shapes;
}

function precisionsOf({ route, plan }: Variant, { facts }: Device): Precision[] {
  if (route === 'warp') return ['full'];
  const hasFloat8 = plan?.cublasLt === true && facts.computeCapability >= 89;
  return hasFloat8 ? ['full', 'float16', 'float8'] : ['full', 'float16'];
}

/** Factors a batch whose matrix 1 fails half-way, and gives the breaches of the contract. */
async function run(
  device: Device,
  variant: Variant,
  { batch, n }: Shape,
  upper: boolean,
  precision: Precision,
): Promise<string[]> {
  const data = generate(contractFamilies['kernel+1e-1'], batch, n);
  const pivot = n >> 1;
  data[n * n + pivot * (n + 1)] = -1;

  const a = await device.upload({ data, shape: [batch, n, n] });
  const options = { route: variant.route, upper, precision, out: upper ? a : undefined };
  // The planner keeps FP8 for orders that are too large to watch.
  const plan = precision === 'float8' ? { ...variant.plan, precision } : variant.plan;
  const result = underPlan({ ...variant, plan }, () => a.choleskyEx(options));
  const factor = (await result.factor.read()).data as Float32Array;
  const info = (await result.info.read()).data;
  for (const tensor of new Set([a, result.factor, result.info])) tensor.dispose();

  const outcome = { info, ...inspect(data, factor, n, upper) };
  return Array.from(info.keys()).flatMap((b) => {
    const breach = breachOf(outcome, b, rhoBounds[precision](Infinity), b === 1 ? pivot + 1 : 0);
    return breach
      ? [`n=${n} ${precision} ${upper ? 'upper' : 'lower'} matrix ${b}: ${breach}`]
      : [];
  });
}

async function launchVariant(device: Device, variant: Variant): Promise<string[]> {
  const breaches: string[] = [];
  for (const precision of precisionsOf(variant, device)) {
    for (const shape of shapesOf(variant, device)) {
      for (const upper of [false, true]) {
        breaches.push(...(await run(device, variant, shape, upper, precision)));
      }
    }
  }
  return breaches;
}

async function report(name: string, launch: () => Promise<string[]>): Promise<void> {
  const start = performance.now();
  const breaches = await launch();
  const seconds = ((performance.now() - start) / 1e3).toFixed(1);
  const verdict = breaches.length === 0 ? 'right' : `${breaches.length} WRONG`;
  console.log(`${name}: ${verdict} (${seconds} s)`);
  for (const breach of breaches.slice(0, MOST_SHOWN)) console.log(`  ${breach}`);
  if (breaches.length > 0) process.exitCode = 1;
}

const { values, positionals: names } = parseArgs({
  allowPositionals: true,
  options: { device: { type: 'string', default: 'cuda' } },
});
const device = await openDevice(choice('device', values.device, ['cpu', 'cuda']));
const everything = names.length === 0;
const chosen = everything
  ? variants[device.kind]
  : names.filter((name) => !isProductGroup(name)).map(parseVariant);
for (const variant of chosen.filter((one) => runsOn(one, device.facts))) {
  await report(variant.name, () => launchVariant(device, variant));
}
for (const group of everything ? PRODUCT_GROUPS : names.filter(isProductGroup)) {
  await report(group, () => launchProducts(device, group));
}

const symmetric = { data: generate(contractFamilies.covariance, 3, 37), shape: [3, 37, 37] };
await choleskyEx(symmetric, { device, checkSymmetric: true });
console.log('checkSymmetric: ran');
