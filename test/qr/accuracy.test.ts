// LAPACK's families and ratios on every route of qr, at both sides of each change of shape.
import { expect, test } from 'vitest';

import { explain, qr, type QrMode, type QrPlan, type QrRoute } from '../../lib/index.js';
import { withQrPlan } from '../../lib/internal.js';
import { describeDevices, type DeviceId, floatTypes } from '../support/devices.js';
import { FAMILIES, type Families, generalMatrices } from '../support/general-families.js';
import type { FloatType } from '../support/oracle.js';
import { expectQr } from './judge.js';

/** Sides, and what to change in the plan so that a small matrix goes the way of a large one. */
type Case = [m: number, n: number, edit?: Partial<QrPlan>];

/** `rows` is what a thread of a GPU holds of a column. */
function casesOf(id: DeviceId, rows: number): Partial<Record<QrRoute, Case[]>> {
  const around = (m: number, n: number): Case[] => [
    [m, n],
    [m + 1, n],
  ];
  // prettier-ignore
  return id === 'cpu'
    ? {
        interleaved: [[1, 1], [2, 3], [3, 3], [4, 4], [7, 2], [1, 9], [17, 16], [9, 32], [32, 32]],
        panel: [[1, 1], [1, 40], [40, 1], [5, 3], [24, 24], [33, 33], [31, 70], [97, 48], [105, 65]],
        stacked: [[3, 1], [41, 20], [150, 7, { leafRows: 14 }], [203, 35, { leafRows: 81 }]],
      }
    : {
        tiny: [[1, 1], [2, 2], [1, 2], [2, 3], [4, 4], [rows / 2, 1], [3, rows / 2], [rows / 2, rows / 2 - 1]],
        warp: [
          [1, 1], [1, 64], [2, 3], [9, 9], [13, 2], ...around(16, 16), [21, 43], [30, 5], [32, 32],
          [2 * rows + 1, 7], [4 * rows - 5, 4 * rows - 7], [4 * rows, 64],
        ],
        block: [
          [1, 1], [1, 9], [3, 150], [9, 9], [33, 33], [50, 70], [64, 64], [128, 128], [300, 25],
          ...[1, 2, 4, 8, 16, 32, 64].flatMap((threads) => around(threads * rows, 6)),
          [300 * rows, 3], [512 * rows, 4],
        ],
        wave: [
          [1, 1], [5, 70], [16, 16], [17, 17], [64, 33], [65, 49, { strips: 1 }],
          ...around(128, 20), [131, 131, { strips: 3 }], [100, 150, { strips: 8 }],
          [145, 180, { strips: 2 }], [700, 35, { strips: 1 }],
          [300, 270], [140, 37, { strips: 2, tensorCores: false }],
        ],
        tree: [
          [3, 1], [41, 20], [150, 7, { leafRows: 14 }], [150, 7, { leafRows: 17 }], [1030, 9], [9001, 3],
          [203, 35, { leafRows: 81, strips: 0 }], [203, 35, { leafRows: 81, strips: 2 }],
          [310, 40, { leafRows: 300 }],
        ],
      };
}

/** As many families as the judge has time for. */
function familiesFor(m: number, n: number): Families & readonly unknown[] {
  return m * n * Math.min(m, n) <= 4e5 ? FAMILIES : ['normal', 'deficient', 'ones', 'small'];
}

async function check(id: DeviceId, dtype: FloatType, [m, n, edit]: Case, route?: QrRoute) {
  const families = familiesFor(m, n);
  const a = generalMatrices(families, [families.length, m, n], dtype, m + n);
  const completes = m > n && m <= 150 && route !== 'tree' && route !== 'stacked';
  const run = <Mode extends QrMode>(mode: Mode) =>
    withQrPlan(
      (plan) => ({ ...plan, ...edit }),
      () => qr(a, { device: id, mode, route }),
    );
  const reduced = await run('reduced');
  expectQr(a, reduced);
  expect(await run('r')).toEqual({ r: reduced.r });
  if (completes) expectQr(a, await run('complete'), 'complete');
}

describeDevices('the accuracy of qr', (id) => {
  for (const dtype of floatTypes) {
    for (const [route, cases] of Object.entries(casesOf(id, dtype === 'float32' ? 16 : 8))) {
      for (const each of cases) {
        test(`${dtype}, route ${route}, ${each[0]} × ${each[1]} ${JSON.stringify(each[2] ?? {})}`, () =>
          check(id, dtype, each, route as QrRoute));
      }
    }

    test(`${dtype}, at both sides of each change of route`, async () => {
      const lines: [sidesAt: (size: number) => Case, sizes: number][] = [
        [(size) => [size, size], 160],
        [(size) => [32 * size, 10], 300],
      ];
      let changes = 0;
      for (const [sidesAt, sizes] of lines) {
        let before: QrRoute | undefined;
        for (let size = 1; size <= sizes; size++) {
          const [m, n] = sidesAt(size);
          const shape = [familiesFor(m, n).length, m, n];
          const { route } = await explain('qr', { shape, dtype, device: id });
          if (before && route !== before) {
            changes++;
            for (const side of [size - 1, size]) await check(id, dtype, sidesAt(side));
          }
          before = route;
        }
      }
      expect(changes).toBeGreaterThanOrEqual(3);
    });
  }
});
