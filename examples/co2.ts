// Fits a Gaussian process to the Mauna Loa CO2 record. A grid of hyperparameters is scored by
// marginal likelihood in one batch, and the best candidate gives a forecast with its uncertainty.
//
// Usage: node build/js/examples/co2.js [--device cpu] [record.csv [chart.svg]]
import { writeFile } from 'node:fs/promises';
import { basename } from 'node:path';

import { explain, type Device, type Tensor } from 'batchlin';

import { drawChart } from './support/co2-chart.js';
import { readRecord } from './support/co2-record.js';
import { inProject, printTable, runExample } from './support/program.js';

const RECORD = inProject('node_modules/vega-datasets/data/co2-concentration.csv');
const CREDIT = 'Scripps CO2 Program, Mauna Loa Observatory (CC BY 4.0), through vega-datasets';
const CHART = inProject('build/co2.svg');

const TRENDS = [50, 100, 200]; // The years over which the long rise bends.
const MEMORIES = [4, 8, 16]; // The years for which a departure from it lasts.
const NOISES = [0.15, 0.2, 0.3]; // The standard deviation of a reading, in ppm.
const YEARS_AHEAD = 20;

/** In ppm², between readings `gap` years apart: a long rise, drifting seasons, and departures. */
function covariance(gap: Tensor, trend: Tensor | number, memory: Tensor | number): Tensor {
  const bell = (x: Tensor): Tensor => x.mul(x).mul(-0.5).exp();
  const rise = bell(gap.div(trend)).mul(200 ** 2);
  const cycle = bell(gap.mul(Math.PI).sin().div(0.65));
  const seasons = cycle.mul(bell(gap.div(100))).mul(2.5 ** 2);
  const departures = gap.div(memory).neg().exp();
  return rise.add(seasons).add(departures);
}

/** Each [trend, memory, noise, ln N(y; 0, K)] of the grid, the likeliest first. */
async function rank(t: Tensor, y: Tensor): Promise<number[][]> {
  const { device } = t;
  // Each hyperparameter has a batch axis of its own, so broadcasting makes the grid.
  const trends = await device.upload({ data: TRENDS, shape: [TRENDS.length, 1, 1, 1, 1] });
  const memories = await device.upload({ data: MEMORIES, shape: [MEMORIES.length, 1, 1, 1] });
  const variances = await device.upload(NOISES.map((noise) => [noise ** 2]));
  const scores = device.scope(() => {
    const K = covariance(t.squaredDistances().sqrt(), trends, memories).addDiagonal(variances);
    const { factor, info } = K.choleskyEx({ out: K });
    const z = factor.solveTriangular(y);
    const misfit = z.mul(z).sum(-1).add(factor.choleskyLogDet());
    return info.where(-Infinity, misfit.add(y.shape[0] * Math.log(2 * Math.PI)).mul(-0.5));
  });
  const { data } = await scores.read();
  const grid = TRENDS.flatMap((a) => MEMORIES.flatMap((b) => NOISES.map((c) => [a, b, c])));
  return grid.map((row, index) => [...row, data[index]]).sort((a, b) => b[3] - a[3]);
}

/** The mean and the standard deviation of a reading at each of the times `at`. */
function predict(t: Tensor, y: Tensor, at: Tensor, [trend, memory, noise]: number[]): Tensor[] {
  const between = (a: Tensor, b: Tensor): Tensor =>
    covariance(a.squaredDistances(b).sqrt(), trend, memory);
  const K = between(t, t).addDiagonal(noise ** 2);
  const { factor } = K.choleskyEx();
  const cross = between(t, at);
  const v = factor.solveTriangular(cross);
  const prior = K.diagonal().slice(0, 1); // It is the same at every time.
  return [factor.choleskySolve(y).matmul(cross), prior.sub(v.mul(v).sum(0)).sqrt()];
}

async function main(device: Device, path = RECORD, chart = CHART): Promise<void> {
  const record = await readRecord(path);
  const n = record.years.length;
  const level = record.ppm.reduce((sum, ppm) => sum + ppm) / n;
  const first = Math.floor(Math.min(...record.years));
  const last = Math.floor(Math.max(...record.years)) + YEARS_AHEAD;
  const years = Array.from({ length: 12 * (last - first) + 1 }, (_, month) => first + month / 12);

  const started = performance.now();
  const t = await device.upload({ data: record.years, shape: [n, 1] });
  const y = await device.upload(record.ppm.map((ppm) => ppm - level));
  const at = await device.upload({ data: years, shape: [years.length, 1] });
  const ranked = await rank(t, y);
  const [offset, spread] = device.scope(() => predict(t, y, at, ranked[0]));
  const [mean, deviation] = await device.stack([offset.add(level), spread]).toArray<number[][]>();
  const milliseconds = (performance.now() - started).toFixed(1);

  const shape = [ranked.length, n, n];
  const { route, reason } = await explain('cholesky', { shape, dtype: 'float64', device });
  console.log(`Route   ${route}\nWhy     ${reason}`);
  console.log(`Time    ${milliseconds} ms to score ${shape.join(' × ')} kernels and forecast`);
  const headings = { 'Trend (years)': 0, 'Memory (years)': 0, Noise: 2, 'Log likelihood': 3 };
  printTable(headings, ranked.slice(0, 8));
  const forecast = years.map((year, index) => [year, mean[index], deviation[index]]);
  const samples = forecast.slice(-12 * YEARS_AHEAD).filter(([year]) => year % 5 === 0);
  printTable({ January: 0, 'CO2 (ppm)': 3, 'Standard deviation': 3 }, samples);

  const [trend, memory, noise] = ranked[0];
  const model =
    `The likeliest of ${ranked.length} kernels: a trend of ${trend} years, seasons, ` +
    `departures of ${memory} years, and noise of ${noise} ppm`;
  const credit = `Data: ${path === RECORD ? CREDIT : basename(path)}`;
  await writeFile(chart, drawChart(record, { years, mean, deviation }, model, credit));
  console.log(`\nChart   ${chart}`);
}

await runExample(main);
