// Fits Gaussian processes to the Mauna Loa CO2 record: one kernel matrix per length scale, all
// factored in one call.
//
// Usage: node build/js/examples/co2.js [file.csv], with a header and rows like 1958-03-01,315.70
import { readFile } from 'node:fs/promises';

import { cholesky, explain, openDevice } from 'batchlin';

import { inspect } from '../test/support/oracle.js';

const LENGTH_SCALES = [0.125, 0.25, 0.5, 1, 2, 4, 8, 16]; // Years.
const NOISE = 0.01; // As a share of the record's variance.
const RHO_BOUND = 32;
const MILLISECONDS_PER_YEAR = 365.25 * 24 * 3600 * 1000;
const DEFAULT_RECORD = new URL(
  '../../../node_modules/vega-datasets/data/co2-concentration.csv',
  import.meta.url,
);

interface Reading {
  year: number;
  ppm: number;
}

async function readRecord(path: string | URL): Promise<Reading[]> {
  const rows = (await readFile(path, 'utf8')).trimEnd().split(/\r?\n/).slice(1);
  if (rows.length < 2) throw new Error(`${String(path)} needs a header and at least two rows.`);
  return rows.map((row, at) => {
    const [, date, ppm] = /^(\d{4}-\d\d-\d\d),(\d+\.?\d*)(?:,|$)/.exec(row) ?? [];
    const year = 1970 + Date.parse(date) / MILLISECONDS_PER_YEAR;
    if (Number.isFinite(year)) return { year, ppm: Number(ppm) };
    throw new Error(`${String(path)}, line ${at + 2}: expected a row like 1958-03-01,315.70`);
  });
}

function kernelMatrices(years: number[]): Float32Array {
  const data = new Float32Array(LENGTH_SCALES.length * years.length ** 2);
  let at = 0;
  for (const scale of LENGTH_SCALES) {
    for (const [i, s] of years.entries()) {
      for (let j = 0; j < years.length; j++) {
        data[at++] = Math.exp(-0.5 * ((s - years[j]) / scale) ** 2) + (i === j ? NOISE : 0);
      }
    }
  }
  return data;
}

function standardized(values: number[]): number[] {
  const mean = values.reduce((sum, value) => sum + value) / values.length;
  const variance = values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / values.length;
  return values.map((value) => (value - mean) / Math.sqrt(variance));
}

/** ln N(y; 0, LLᵀ), by solving Lz = y. */
function logLikelihood(factor: Float32Array, y: number[]): number {
  const n = y.length;
  const z = Float64Array.from(y);
  let sum = -0.5 * n * Math.log(2 * Math.PI);
  for (let i = 0; i < n; i++) {
    for (let j = 0; j < i; j++) z[i] -= factor[i * n + j] * z[j];
    z[i] /= factor[i * n + i];
    sum -= 0.5 * z[i] ** 2 + Math.log(factor[i * n + i]);
  }
  return sum;
}

async function main(path: string | URL): Promise<void> {
  const record = await readRecord(path);
  const n = record.length;
  const shape = [LENGTH_SCALES.length, n, n];
  const data = kernelMatrices(record.map(({ year }) => year));

  const device = await openDevice();
  const { route, reason } = await explain('cholesky', { shape, dtype: 'float32', device });
  const a = await device.upload({ data, shape });
  const factor = await cholesky(a); // The first call also pays for loading code and mapping memory.
  const milliseconds = await device.time(() => a.choleskyEx({ out: factor }));
  const { data: factors } = await factor.read();

  console.log(`Input   ${shape.join(' × ')} float32: kernels over ${n} months of Mauna Loa CO2`);
  console.log(`Device  ${device.id} (${device.name})`);
  console.log(`Route   ${route}`);
  console.log(`Why     ${reason}`);
  console.log(`Time    ${milliseconds.toFixed(3)} ms for the batch, data already on the device`);

  // ρ = ‖S(LLᵀ − A)S‖₁ / (ε ‖SAS‖₁) with S = diag(A)^-½, worked out in float64.
  const { rho, forms } = inspect(data, factors, n);
  const worst = forms.some(Boolean) ? Infinity : Math.max(...rho);
  console.log(`Error   ρ = ${worst.toFixed(2)} at worst, where the contract allows ${RHO_BOUND}`);

  const y = standardized(record.map(({ ppm }) => ppm));
  console.log('\nLength scale (years)      ρ   Log likelihood');
  for (const [b, scale] of LENGTH_SCALES.entries()) {
    const fit = logLikelihood(factors.subarray(b * n * n), y).toFixed(1);
    console.log(`${scale}`.padStart(20) + rho[b].toFixed(2).padStart(7) + fit.padStart(17));
  }
  if (!(worst <= RHO_BOUND)) throw new Error('The error is past its bound.');
}

main(process.argv[2] ?? DEFAULT_RECORD).catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
