// Solves whose sums have many equal or tiny terms, on every route.
import { beforeAll, describe, expect, test } from 'vitest';

import { type Device, openDevice, solveTriangular } from '../../lib/index.js';
import type { SolveRoute, SpdRoute } from '../../lib/index.js';
import { addressOf, emptyTensor } from '../../lib/internal.js';
import { describeDevices, floatTypes } from '../support/devices.js';
import { exactResidual } from '../support/exact.js';
import { generate, longSumFamilies } from '../support/families.js';
import { epsilon, type FloatArray, type FloatType } from '../support/oracle.js';
import { gpuRig, hostRig } from '../support/rig.js';
import { BACKWARD_BOUND, type Dense } from '../support/solve-oracle.js';

/** Each route with its orders. */
const ROUTES: Record<string, [SpdRoute, number[]][]> = {
  cpu: [
    ['interleaved', [64]],
    ['panel', [200, 1025]],
  ],
  cuda: [
    ['small', [48]],
    ['fused', [32]],
    ['vector', [64, 200, 1025, 4099]],
    ['tiled', [64, 200, 1025, 4099]],
    ['refined', [200, 1025, 4099]],
  ],
};

/** Columns of ones, by turns with the matrix's last row, which makes an arrow's terms tiny. */
function sidesFor(lastRow: FloatArray, k: number): Dense {
  const data = new (lastRow.constructor as Float64ArrayConstructor)(lastRow.length * k);
  return {
    data: data.map((_, at) => ((at % k) % 2 ? lastRow[Math.floor(at / k)] : 1)),
    shape: [lastRow.length, k],
  };
}

/** The backward error of both columns of x, by the lower triangle of `a`. */
function triangularError(a: FloatArray, b: Dense, x: FloatArray, dtype: FloatType): number {
  const n = b.shape[0];
  const errors = [0, 1].map((c) => {
    const column = x.filter((_, at) => at % 2 === c);
    let [largest, scale] = [0, 0];
    for (let i = 0; i < n; i++) {
      const [row, side] = [a.subarray(i * n, i * n + i + 1), b.data[2 * i + c]];
      let size = Math.abs(side);
      for (let j = 0; j <= i; j++) size += Math.abs(row[j] * column[j]);
      largest = Math.max(largest, Math.abs(exactResidual(side, row, column)));
      scale = Math.max(scale, size);
    }
    return largest / scale;
  });
  return Math.max(...errors) / epsilon[dtype];
}

describeDevices('solves with long sums', (id) => {
  let device: Device;
  beforeAll(async () => {
    device = await openDevice(id);
  });

  describe.each(floatTypes)('%s', (dtype) => {
    test.each(ROUTES[id])('solveSpd keeps its bound on route %s', async (route, orders) => {
      const rig = id === 'cuda' ? gpuRig(addressOf) : hostRig;
      const reduced = dtype === 'float32' ? 'float16' : 'float32';
      const precision = route === 'refined' ? reduced : 'full';
      for (const n of orders) {
        using a = emptyTensor(device, [n, n], dtype);
        using last = a.slice(n - 1, n);
        for (const [at, [name, family]] of Object.entries(longSumFamilies(dtype, n)).entries()) {
          await rig.generate(a, family, 1);
          const lastRow = (await last.read()).data as FloatArray;
          using b = await device.upload(sidesFor(lastRow, id === 'cuda' ? 5 : 2));
          const options = { route, precision, upper: at % 2 === 1 } as const;
          using x = device.scope(() => a.solveSpdEx(b, options).solution);
          const error = await rig.backwardError(a, x, b);
          expect.soft(error, `${name}, n = ${n}`).toBeLessThanOrEqual(BACKWARD_BOUND);
        }
      }
    });

    const plain = ROUTES[id].filter(([route]) => route !== 'fused' && route !== 'refined');
    test.each(plain)('solveTriangular does on route %s', async (route, orders) => {
      for (const n of orders.filter((order) => order < 2000)) {
        for (const [at, [name, family]] of Object.entries(longSumFamilies(dtype, n)).entries()) {
          const a = generate(family, 1, n, dtype);
          const b = sidesFor(a.subarray(-n), 2);
          // With all its elements reversed, the same system is solved from its last unknown.
          for (const backward of [false, true]) {
            const turned = (data: FloatArray) => (backward ? data.slice().reverse() : data);
            const upper = at % 2 === 1;
            const x = await solveTriangular(
              { data: turned(a), shape: [n, n] },
              { ...b, data: turned(b.data) },
              { device, route: route as SolveRoute, upper, transpose: upper !== backward },
            );
            const error = triangularError(a, b, turned(x.data), dtype);
            const where = `${name}, n = ${n}${backward ? ', backward' : ''}`;
            expect.soft(error, where).toBeLessThanOrEqual(BACKWARD_BOUND);
          }
        }
      }
    });
  });
});
