// The calls that `--ab` times. Each is the same whatever the switches are.
import { cholesky, type Device, explain, type HostArray, quantize, type Tensor } from 'batchlin';

import { contractFamilies, generate } from '../../test/support/families.js';
import type { FloatType } from '../../test/support/oracle.js';
import type { Own } from '../products/trial.js';

export interface Prepared {
  /** Resolves once the work has ended. */
  run(): Promise<unknown>;
  /** Of the last run. */
  result(): Promise<HostArray>;
  route(): Promise<string>;
}

export interface Workload {
  name: string;
  /** The most that two ways may differ by, as a share of the largest element. */
  tolerance: number;
  prepare(device: Device, own: Own): Promise<Prepared>;
}

/** Far above rounding on these well-conditioned inputs, and far below a wrong result. */
const TOLERANCES = { float64: 1e-12, float32: 1e-4, narrowed: 1e-2 };

/** Strongly diagonal, so that two sound results are close. Only the lower triangle is read. */
function dominant(device: Device, batch: number, n: number, dtype: FloatType): Tensor {
  return device.scope(() => device.randn([batch, n, n], { dtype, seed: 1 }).addDiagonal(2 * n));
}

async function routeOf(
  explained: Promise<{ route: string; plan: { cublasLt: boolean } }>,
): Promise<string> {
  const { route, plan } = await explained;
  return plan.cublasLt ? `${route}/cuBLASLt` : route;
}

export function queued(out: Tensor, queue: () => unknown, route: Prepared['route']): Prepared {
  return {
    run() {
      out.device.scope(() => void queue());
      return out.device.synchronize();
    },
    result: () => out.read(),
    route,
  };
}

export function factoring(
  batch: number,
  n: number,
  dtype: FloatType = 'float32',
  precision: 'full' | 'float8' = 'full',
): Workload {
  return {
    name: `cholesky ${batch}x${n} ${precision === 'full' ? dtype : precision}`,
    tolerance: TOLERANCES[precision === 'full' ? dtype : 'narrowed'],
    prepare(device, own) {
      const a = own(dominant(device, batch, n, dtype));
      const out = own(device.zeros(a.shape, { dtype }));
      const route = (): Promise<string> =>
        routeOf(explain('cholesky', { shape: a.shape, dtype, precision, device }));
      return Promise.resolve(queued(out, () => a.choleskyEx({ precision, out }), route));
    },
  };
}

/** With `placed`, the device is left to 'auto'. */
export function factoringOnHost(batch: number, n: number, placed = false): Workload {
  return {
    name: `cholesky ${batch}x${n} on the host`,
    tolerance: TOLERANCES.float32,
    prepare(given) {
      const device = placed ? 'auto' : given;
      const shape = [batch, n, n];
      const data = generate(contractFamilies.covariance, batch, n);
      for (let row = 0; row < batch * n; row++) data[row * n + (row % n)] *= 2;
      const out = { data: new Float32Array(data.length), shape, dtype: 'float32' } as const;
      return Promise.resolve({
        run: () => cholesky({ data, shape }, { device, out }),
        result: () => Promise.resolve({ ...out, data: out.data.slice() }),
        route: async () => (await explain('cholesky', { shape, device })).route,
      });
    },
  };
}

export function solving(batch: number, n: number, k: number): Workload {
  return {
    name: `solveSpd ${batch}x${n}, k = ${k}`,
    tolerance: TOLERANCES.float32,
    prepare(device, own) {
      const a = own(dominant(device, batch, n, 'float32'));
      const b = own(device.randn([batch, n, k], { seed: 2 }));
      const out = own(device.zeros(b.shape));
      const route = (): Promise<string> =>
        routeOf(explain('solveSpd', { shape: a.shape, otherShape: b.shape, device }));
      return Promise.resolve(queued(out, () => a.solveSpdEx(b, { out }), route));
    },
  };
}

export function multiplying(n: number, dtype: FloatType, narrowed = false): Workload {
  const precision = narrowed ? 'float16' : 'full';
  return {
    name: `matmul ${n} ${narrowed ? precision : dtype}`,
    tolerance: TOLERANCES[narrowed ? 'narrowed' : dtype],
    prepare(device, own) {
      const shape = [n, n];
      const [a, b, out] = [1, 2, 3].map((seed) => own(device.randn(shape, { dtype, seed })));
      const route = (): Promise<string> =>
        routeOf(explain('matmul', { shape, otherShape: shape, dtype, precision, device }));
      return Promise.resolve(queued(out, () => a.matmul(b, { precision, out }), route));
    },
  };
}

export function projecting(m: number, n: number, promote?: 'float16'): Workload {
  return {
    name: `linear ${m}x${n}x${n} Q8_0${promote ? ', promoted' : ''}`,
    tolerance: TOLERANCES.narrowed,
    async prepare(device, own) {
      const blocks = await quantize(await own(device.randn([n, n], { seed: 1 })).read(), 'Q8_0');
      const weights = own(await device.uploadWeights(blocks, { promote }));
      const [x, out] = [2, 3].map((seed) => own(device.randn([m, n], { seed })));
      const route = (): Promise<string> => routeOf(explain('linear', { shape: x.shape, weights }));
      return queued(out, () => x.linear(weights, { out }), route);
    },
  };
}
