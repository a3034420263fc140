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
  // A state moves as F x + G a, with a random acceleration a, and is seen as H x plus noise.
  const [I, O] = [device.eye(MEASURED), device.zeros([MEASURED, MEASURED])];
  const beside = (...blocks: Tensor[]): Tensor => device.concat(blocks, { axis: 1 });
  const F = device.concat([beside(I, I.mul(DT)), beside(O, I)]);
  const G = device.concat([I.mul(DT ** 2 / 2), I.mul(DT)]);
  const H = beside(I, O);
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

  const error = x.sub(truth).pow(2).mean(0).sqrt();
  const expected = P.diagonal().mean(0).sqrt();
  const columns = [device.arange(STATE), error, expected, x.slice(-1), truth.slice(-1)];
  const table = beside(...columns.map((column) => column.reshape([STATE, 1])));
  const rows = await table.toArray<number[][]>();
  const milliseconds = (performance.now() - started).toFixed(1);

  console.log(
    `Time    ${milliseconds} ms for ${STEPS} steps of ${FILTERS} filters and their targets`,
  );
  console.log('State   0 to 2 are the position (m), and 3 to 5 the velocity (m/s)');
  printTable(
    { State: 0, 'RMS error': 4, 'Expected by the filters': 4, 'Last filter': 3, 'Its target': 3 },
    rows,
  );
}

await runExample(main);
