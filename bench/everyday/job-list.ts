// Six whole jobs, written as a user would write them. peer_jobs.py makes the same inputs, and
// torch_peer.py and numpy_peer.py have the same jobs.
import type { Tensor } from 'batchlin';

/** Standard normal numbers of the job's type. */
export type Normal = (shape: number[], seed: number) => Tensor;

export interface Job {
  /** On a GPU. The first of each is the one that shrinks for a CPU, down to `fewest`. */
  sizes: number[][];
  fewest: number;
  /** The power of that size which a job's memory grows by, if it is not 1. */
  growth?: number;
  /** Of the main input, and a rough count of the arithmetic. */
  work(sizes: number[]): { elements: number; operations: number };
  inputs(sizes: number[], normal: Normal): Tensor[];
  run(inputs: Tensor[], sizes: number[], normal: Normal): Tensor;
}

const PENALTY = 0.5;
const NOISE = 0.1;

/** A random covariance matrix of order n for each index of `lead`. */
function covariances(lead: number[], n: number, normal: Normal): Tensor {
  const root = normal([...lead, n, 2 * n], 2);
  return root.matmul(root, { transposeB: true }).div(2 * n);
}

const ridge: Job = {
  sizes: [
    [2_000_000, 100],
    [731_003, 37],
    [190_417, 413],
  ],
  fewest: 1000,
  work(sizes) {
    const elements = sizes.reduce((a, b) => a * b);
    return { elements, operations: 2 * elements * (sizes[sizes.length - 1] + 1) };
  },
  inputs(sizes, normal) {
    const x = normal(sizes, 1);
    const truth = normal([sizes[sizes.length - 1], 1], 2);
    return [x, x.matmul(truth).add(normal([...sizes.slice(0, -1), 1], 3))];
  },
  run([x, y]) {
    const gram = x.matmul(x, { transposeA: true }).addDiagonal(PENALTY);
    return gram.solveSpdEx(x.matmul(y, { transposeA: true })).solution;
  },
};

const groupedRidge: Job = {
  ...ridge,
  sizes: [
    [20_000, 300, 24],
    [6151, 1130, 11],
    [2477, 517, 71],
  ],
  fewest: 2,
};

/** The log-likelihood of y, under a Gaussian kernel whose squared length scale is d. */
const gaussianProcess: Job = {
  sizes: [
    [12_000, 20],
    [5303, 7],
    [8761, 53],
  ],
  fewest: 2,
  growth: 2,
  work: ([n, d]) => ({ elements: n * n, operations: n ** 3 / 3 + 2 * n * n * d }),
  inputs: ([n, d], normal) => [normal([n, d], 1), normal([n, 1], 2)],
  run([x, y], [n, d]) {
    const kernel = x
      .squaredDistances()
      .mul(-0.5 / d)
      .exp()
      .addDiagonal(NOISE);
    const { factor } = kernel.choleskyEx();
    const z = factor.solveTriangular(y);
    return z
      .mul(z)
      .sum()
      .add(factor.choleskyLogDet())
      .add(n * Math.log(2 * Math.PI))
      .mul(-0.5);
  },
};

/** Each row's distance from the mean, under the covariance of all rows. */
const mahalanobis: Job = {
  sizes: [
    [1_000_000, 48],
    [3_170_011, 13],
    [270_319, 157],
  ],
  fewest: 1000,
  work: ([n, d]) => ({ elements: n * d, operations: 3 * n * d * d }),
  inputs: ([n, d], normal) => [
    normal([n, d], 1)
      .add(normal([n, 1], 2).mul(0.5))
      .add(normal([d], 3)),
  ],
  run([x], [n, d]) {
    const centred = x.sub(x.sum(0).div(n));
    const covariance = centred.matmul(centred, { transposeA: true }).div(n - 1);
    const identity = x.device.eye(d, { dtype: x.dtype });
    const inverse = covariance.choleskyEx().factor.solveTriangular(identity);
    const z = centred.matmul(inverse, { transposeB: true });
    return z.mul(z).sum(1).sqrt();
  },
};

/** Draws from a multivariate normal, each clipped at zero and summed. */
const draws: Job = {
  sizes: [
    [500_000, 500],
    [1_900_037, 61],
    [83_777, 1231],
  ],
  fewest: 2,
  work: ([count, d]) => ({ elements: count * d, operations: 2 * count * d * d }),
  inputs: ([, d], normal) => [covariances([], d, normal), normal([d], 3)],
  run([covariance, mean], sizes, normal) {
    const { factor } = covariance.choleskyEx();
    return normal(sizes, 1).matmul(factor, { transposeB: true }).add(mean).maximum(0).sum(1);
  },
};

/** Predicts and updates the covariance of many filters, each with its own F and H. */
const kalman: Job = {
  sizes: [
    [100_000, 24, 8],
    [410_009, 9, 3],
    [13_331, 53, 19],
  ],
  fewest: 2,
  work: ([count, n, m]) => ({
    elements: count * n * n,
    operations: count * n * (4 * n * n + 4 * n * m + 3 * m * m),
  }),
  inputs: ([count, n, m], normal) => [
    covariances([count], n, normal),
    normal([count, n, n], 1).div(Math.sqrt(n)),
    normal([count, m, n], 3).div(Math.sqrt(n)),
  ],
  run([p, f, h]) {
    const predicted = f.matmul(p).matmul(f, { transposeB: true }).addDiagonal(NOISE);
    const hp = h.matmul(predicted);
    const innovation = hp.matmul(h, { transposeB: true }).addDiagonal(NOISE);
    const w = innovation.choleskyEx().factor.solveTriangular(hp);
    return predicted.sub(w.matmul(w, { transposeA: true }));
  },
};

export const JOBS = { ridge, groupedRidge, gaussianProcess, mahalanobis, draws, kalman };
