// A bank of 100,000 Kalman filters, each tracking a simulated target from noisy positions.
// The state is a position and a velocity in three dimensions. Nothing is read until the last step.
//
// Usage: node build/js/examples/kalman.js [--device cpu]
import type { Device, Tensor } from 'batchlin';

import { printTable, runExample } from './support/program.js';

const [FILTERS, STEPS] = [100_000, 30];
const [STATE, MEASURED] = [6, 3];
const DT = 0.5; // Seconds in a step.

async function main(device: Device): Promise<void> {
  const matrix = (
    rows: number,
    columns: number,
    entry: (i: number, j: number) => number,
  ): Promise<Tensor> => {
    const data = Float32Array.from({ length: rows * columns }, (_, at) =>
      entry(Math.floor(at / columns), at % columns),
    );
    return device.upload({ data, shape: [rows, columns] });
  };
  // A state moves as F x + G a, with a random acceleration a, and is seen as H x plus noise.
  const F = await matrix(STATE, STATE, (i, j) => (j === i ? 1 : j === i + MEASURED ? DT : 0));
  const G = await matrix(STATE, MEASURED, (i, j) =>
    i === j ? DT ** 2 / 2 : i === j + MEASURED ? DT : 0,
  );
  const H = await matrix(MEASURED, STATE, (i, j) => Number(i === j));
  const Q = G.matmul(G, { transposeB: true });

  let seed = 0;
  const draw = (size: number): Tensor => device.randn([FILTERS, size, 1], { seed: seed++ });
  // Every sensor has its own noise on each axis, in metres, so every filter has its own covariance.
  const noise = draw(MEASURED).mul(0.5).exp();
  const variances = noise.mul(noise).reshape([FILTERS, MEASURED]);
  const truth = draw(STATE);
  const x = device.zeros([FILTERS, STATE, 1]);
  const P = device.zeros([FILTERS, STATE, STATE]).addDiagonal(1);

  function simulate(): Tensor {
    G.matmul(draw(MEASURED), { residual: F.matmul(truth), out: truth });
    return H.matmul(truth, { residual: draw(MEASURED).mul(noise) });
  }

  // With H P Hᵀ + R = L Lᵀ and W = L⁻¹ H P, the gain is Wᵀ L⁻¹, and P loses Wᵀ W.
  function filter(z: Tensor): void {
    const prior = F.matmul(x);
    F.matmul(P).matmul(F, { transposeB: true, residual: Q, out: P });
    const HP = H.matmul(P);
    const { factor: L } = HP.matmul(H, { transposeB: true }).addDiagonal(variances).choleskyEx();
    const W = L.solveTriangular(HP);
    const surprise = L.solveTriangular(H.matmul(prior, { alpha: -1, residual: z }));
    W.matmul(surprise, { transposeA: true, residual: prior, out: x });
    W.matmul(W, { transposeA: true, alpha: -1, residual: P, out: P });
  }

  const started = performance.now();
  for (let step = 0; step < STEPS; step++) device.scope(() => filter(simulate()));

  const error = x.sub(truth).reshape([FILTERS, STATE]);
  const rootMean = (squares: Tensor): Tensor => squares.sum(0).div(FILTERS).sqrt();
  const results = [
    rootMean(error.mul(error)),
    rootMean(P.diagonal()),
    x.slice(-1),
    truth.slice(-1),
  ];
  const columns = await Promise.all(results.map((tensor) => tensor.read()));
  const milliseconds = (performance.now() - started).toFixed(1);

  console.log(
    `Time    ${milliseconds} ms for ${STEPS} steps of ${FILTERS} filters and their targets`,
  );
  console.log('State   0 to 2 are the position (m), and 3 to 5 the velocity (m/s)');
  printTable(
    { State: 0, 'RMS error': 4, 'Expected by the filters': 4, 'Last filter': 3, 'Its target': 3 },
    Array.from({ length: STATE }, (_, i) => [i, ...columns.map(({ data }) => data[i])]),
  );
}

await runExample(main);
