// Many small matrices of the kinds that make iterations stall: split, singular, graded, nearly equal.
import { expect, it } from 'vitest';

import { eigh, eigvalsh, svd, svdvals } from '../../lib/index.js';
import { EIGH_PLANNER, SVD_PLANNER } from '../../lib/plan/spectra.js';
import { describeDevices } from '../support/devices.js';
import { seededUniform } from '../support/families.js';
import { EPSILON } from '../support/general-judges.js';
import type { Floats } from '../support/row.js';
import { type Case, casesOf, eachCase, square } from './cases.js';
import { eighRatios, expectRatios, svdRatios } from './judges.js';

/** `place` runs from 0 to 1 down the diagonal. `tiny` is the member's, from 1 to ε³. */
type Entry = (at: { beside: boolean; place: number; tiny: number }, random: () => number) => number;

const ENTRIES: Entry[] = [
  (_, random) => Math.floor(3 * random()) - 1,
  ({ tiny }, random) => (random() - 0.5) * tiny ** random(),
  ({ place, tiny }, random) => (random() - 0.5) * tiny ** place,
  ({ place, tiny }, random) => (random() - 0.5) * tiny ** (1 - place),
  ({ place, tiny }, random) => (random() - 0.5) * tiny ** Math.abs(2 * place - 1),
  ({ place, tiny }, random) => (random() - 0.5) * tiny ** (1 - Math.abs(2 * place - 1)),
  ({ beside, tiny }, random) => (beside ? random() * Math.cbrt(tiny) : 1),
  ({ beside, place, tiny }) => (beside ? tiny ** place : 0),
];

/** Upper bidiagonal, or its symmetric counterpart. */
function banded({ n, dtype }: Case, symmetric: boolean): Floats {
  const batch = ENTRIES.length * Math.ceil(100 / n ** 1.3);
  const data = new (dtype === 'float32' ? Float32Array : Float64Array)(batch * n * n);
  const random = seededUniform(n);
  for (let member = 0; member < batch; member++) {
    const [entry, tiny] = [ENTRIES[member % ENTRIES.length], EPSILON[dtype] ** (3 * random())];
    for (let i = 0, at = member * n * n; i < n; i++, at += n + 1) {
      data[at] = entry({ beside: false, place: i / n, tiny }, random);
      if (i + 1 === n) break;
      data[at + 1] = entry({ beside: true, place: i / n, tiny }, random);
      if (symmetric) data[at + n] = data[at + 1];
    }
  }
  return { data, shape: [batch, n, n] };
}

/** The same members, last first. */
function reversed({ data, shape }: Floats): Floats {
  const [result, each] = [data.slice(), data.length / shape[0]];
  for (let at = 0; at < data.length; at += each) {
    result.set(data.subarray(at, at + each), data.length - each - at);
  }
  return { data: result, shape };
}

function expectMirrored(found: Floats, ofReversed: Floats): void {
  const { data } = reversed(ofReversed);
  expect(found.data.findIndex((value, at) => !Object.is(value, data[at]))).toBe(-1);
}

const ORDERS = [2, 3, 6, 15, 35].map(square);

describeDevices('banded matrices', (device) => {
  const name = 'is accurate, whatever the neighbours';

  eachCase(
    casesOf(device, EIGH_PLANNER, { vectors: true }, ORDERS),
    `eigh ${name}`,
    async (own) => {
      const [a, options] = [banded(own, true), { device, route: own.route }];
      const found = await eigh(a, options);
      expectRatios(a, (member) => eighRatios(a, found, member));
      expectMirrored(found.vectors, (await eigh(reversed(a), options)).vectors);
    },
  );

  const cases = casesOf(device, SVD_PLANNER, { vectors: true, full: false }, ORDERS);
  eachCase(cases, `svd ${name}`, async (own) => {
    const [a, options] = [banded(own, false), { device, route: own.route }];
    const found = await svd(a, options);
    expectRatios(a, (member) => svdRatios(a, found, member));
    expectMirrored(found.u, (await svd(reversed(a), options)).u);
  });

  it('a tiny diagonal matrix keeps values far apart', async () => {
    const a = [
      [1e20, 0],
      [0, -1e-20],
    ];
    expect((await eigvalsh(a, { device })).data).toEqual(Float64Array.of(-1e-20, 1e20));
    expect((await svdvals(a, { device })).data).toEqual(Float64Array.of(1e20, 1e-20));
  });
});
