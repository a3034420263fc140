// The benchmark's seeded shapes.
import { describe, expect, it } from 'vitest';

import { drawCases } from '../../bench/drawn.js';
import { arrayWork, drawArrays } from '../../bench/everyday/array-shapes.js';
import { rooflineMicroseconds } from '../../bench/everyday/draw.js';
import { drawMethods, methodWork } from '../../bench/everyday/method-shapes.js';
import { drawProducts, productWork } from '../../bench/everyday/product-shapes.js';

const onGpu = (seed: number) => ({ seed, kind: 'cuda', scale: 1 }) as const;

describe.each([
  ['products', drawProducts, productWork],
  ['methods', drawMethods, methodWork],
  ['arrays', drawArrays, arrayWork],
])('the drawn %s', (_, draw, workOf) => {
  it('repeat for a seed, and are new for another', () => {
    expect(draw(onGpu(1))).toEqual(draw(onGpu(1)));
    const seen = new Set(draw(onGpu(1)).map((one) => JSON.stringify(one)));
    expect(draw(onGpu(2)).filter((one) => seen.has(JSON.stringify(one)))).toEqual([]);
  });

  it.each([0, 1, 2, 77])('of seed %i take 50 µs to 2 ms, and at most 2 GiB', (seed) => {
    for (const one of draw(onGpu(seed))) {
      const work = workOf(one as never);
      const time = rooflineMicroseconds(work, one.dtype, 'cuda');
      expect(time).toBeGreaterThanOrEqual(50);
      expect(time).toBeLessThanOrEqual(2000);
      expect(work.bytes).toBeLessThanOrEqual(2 ** 31);
    }
  });
});

it('draws products of every type, transpose and broadcast, mostly not round', () => {
  const products = drawProducts(onGpu(1));
  expect(products.length).toBeGreaterThanOrEqual(120);
  const kinds = products.map(({ dtype, op, transposeA, transposeB, batch, shared }) =>
    [dtype, op, transposeA, transposeB, shared ?? batch > 1].join(),
  );
  // For each type: four transposes in four layouts, and XᵀX alone and in a batch.
  expect(new Set(kinds).size).toBe(3 * (4 * 4 + 2));
  const round = products.filter(({ m, n, k }) => [m, n, k].every((size) => size % 8 === 0));
  expect(round.length).toBeGreaterThan(0);
  expect(round.length).toBeLessThan(products.length / 4);
});

it('refuses a scale that no shape reaches', () => {
  expect(() => drawProducts({ ...onGpu(1), scale: 1e12 })).toThrow(/--scale/);
});

it("draws Cholesky's shapes over the whole range, in each type and triangle", () => {
  const cases = drawCases(onGpu(1));
  expect(drawCases(onGpu(1))).toEqual(cases);
  expect(drawCases(onGpu(2))).not.toEqual(cases);
  expect(drawCases(onGpu(1), 'float64')).toEqual(cases.filter(({ dtype }) => dtype === 'float64'));
  for (const dtype of ['float32', 'float64']) {
    for (const upper of [false, true]) {
      const some = cases.filter((one) => one.dtype === dtype && one.upper === upper);
      expect(Math.min(...some.map(({ n }) => n))).toBeLessThan(4);
      expect(Math.max(...some.map(({ n }) => n))).toBeGreaterThan(10_000);
      expect(Math.max(...some.map(({ batch }) => batch))).toBeGreaterThan(1000);
    }
  }
  for (const { batch, n } of cases) expect((batch - 1) * n * n).toBeLessThan(2 ** 26);
});
