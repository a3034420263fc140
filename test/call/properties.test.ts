// What holds for every operation at any shape, type and options, tried on generated cases.
import fc from 'fast-check';
import { expect, it } from 'vitest';

import { openDevice } from '../../lib/index.js';
import { describeOperations } from '../operations.js';
import { describeDevices } from '../support/devices.js';
import { indicesOf } from '../support/forms.js';
import { itKeepsItsBits } from '../support/invariants.js';
import { axes, between, holds } from '../support/property.js';
import type { Recipe, Row } from '../support/row.js';
import { failure } from '../support/samples.js';
import { Trial } from '../support/trial.js';

function recipesOf(row: Row): fc.Arbitrary<Recipe> {
  const sized = (weight: number, batch: fc.Arbitrary<number[]>, n: fc.Arbitrary<number>) => {
    const dtype = fc.constantFrom(...row.dtypes);
    const arbitrary = fc.record({ batch, n, dtype, variant: fc.nat(59), seed: between(1, 999) });
    return { weight, arbitrary };
  };
  return fc.oneof(
    sized(1, axes(0, 2, 2), between(row.positive ? 1 : 0, 2)),
    sized(4, axes(1, 3, 3), between(1, 70)),
    sized(3, axes(1, 300, 1), between(1, 12)),
    sized(1, axes(1, 2, 1), between(65, 200)),
  );
}

describeOperations('any call of', [], (row, id) => {
  it('is right', () =>
    holds(
      25,
      fc.asyncProperty(recipesOf(row), async (recipe) => {
        using trial = new Trial(row, await openDevice(id), row.sample(recipe));
        trial.judge(await trial.plain());
      }),
    ));
});

describeOperations('the bits stay the same for', [], (row, id) => {
  itKeepsItsBits(row, id, recipesOf(row), row.sample, 12);
});

describeDevices('for any strides', (id) => {
  const views = fc.record({
    axes: fc.array(fc.record({ size: fc.nat(4), step: between(-9, 9) }), { maxLength: 4 }),
    offset: fc.nat(40),
    length: fc.nat(80),
  });

  it('a view gives its elements if all lie within its data, and is refused if not', () =>
    holds(
      300,
      fc.asyncProperty(views, async ({ axes, offset, length }) => {
        const [shape, stride] = [axes.map(({ size }) => size), axes.map(({ step }) => step)];
        const data = Float32Array.from({ length }, (_, i) => i);
        const indices = indicesOf(shape, stride, offset);
        const upload = (await openDevice(id)).upload({ data, shape, stride, offset });
        if (indices.some((at) => at < 0 || at >= length)) {
          await expect(upload).rejects.toEqual(failure('ERR_SHAPE'));
          return;
        }
        const tensor = await upload;
        expect(await tensor.read()).toEqual({ data: Float32Array.from(indices), shape });
        tensor.dispose();
      }),
    ));
});
