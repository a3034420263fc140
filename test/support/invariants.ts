// Ways of calling that must not change a bit, as properties of generated samples.
import fc from 'fast-check';
import { expect, it } from 'vitest';

import { openDevice, pinned, type Dtype, type HostArray } from '../../lib/index.js';
import type { DeviceId } from './devices.js';
import { forms, OUT_FORMS } from './forms.js';
import { holds } from './property.js';
import { dtypeOf, type Row, type Sample } from './row.js';
import { type Changes, expectSame, has, mapValues, type Results, Trial } from './trial.js';

const FORMS = Object.keys(forms) as (keyof typeof forms)[];

async function pin(arrays: Results<HostArray>): Promise<Results<HostArray>> {
  const copies = { ...arrays };
  for (const [name, array] of Object.entries(arrays)) {
    const dtype = dtypeOf(array);
    if (dtype === 'bytes') continue;
    copies[name] = await pinned(array.shape, dtype as Dtype);
    copies[name].data.set(array.data);
  }
  return copies;
}

/** Declares the tests. Each makes its sample when it runs, so that a failure prints a short recipe. */
export function itKeepsItsBits<Recipe>(
  row: Row,
  id: DeviceId,
  recipes: fc.Arbitrary<Recipe>,
  sampleOf: (recipe: Recipe) => Sample,
  runs: number,
): void {
  const open = async (recipe: Recipe): Promise<Trial> =>
    new Trial(row, await openDevice(id), sampleOf(recipe));

  it.runIf(has(row, 'function'))('in any form of the operands and of out, and in the twin', () =>
    holds(
      Math.ceil(2.5 * runs),
      fc.asyncProperty(
        recipes,
        fc.array(fc.constantFrom(...FORMS), { minLength: 4, maxLength: 4 }),
        fc.constantFrom(undefined, ...OUT_FORMS),
        fc.boolean(),
        async (recipe, chosen, outForm, sync) => {
          using trial = await open(recipe);
          const changes: Changes = {};
          for (const [at, [name, array]] of Object.entries(trial.sample.operands).entries()) {
            const form = chosen[at % chosen.length];
            if (form === 'bare' && !(row.square && at === 0)) continue;
            changes[name] = forms[form](array as never) ?? array;
            if (form === 'bare') changes.n = array.shape.at(-1);
          }
          const places = outForm && mapValues(trial.places(), (p) => forms[outForm](p as never));
          changes.out = places && trial.out(places);
          const results = sync ? trial.callSync(changes) : await trial.call(changes);
          expectSame({ ...results, ...places }, await trial.plain());
        },
      ),
    ),
  );

  it.runIf(has(row, 'function'))('in pinned memory, in shards, and when it is watched', () =>
    holds(
      runs,
      fc.asyncProperty(
        recipes,
        fc.record({ pinIn: fc.boolean(), pinOut: fc.boolean(), watched: fc.boolean() }),
        fc.integer({ min: 1, max: 3 }),
        async (recipe, { pinIn, pinOut, watched }, shards) => {
          using trial = await open(recipe);
          const fractions = [0];
          const watch = {
            signal: new AbortController().signal,
            onProgress: (fraction: number) => void fractions.push(fraction),
          };
          const results = await trial.call({
            ...(pinIn && (await pin(trial.sample.operands))),
            ...(pinOut && { out: trial.out(await pin(trial.places())) }),
            ...(watched && watch),
            ...(has(row, 'deviceList') && { device: new Array<DeviceId>(shards).fill(id) }),
          });
          expectSame(results, await trial.plain());
          expect([...fractions, 1]).toEqual([...fractions, 1].sort((x, y) => x - y));
        },
      ),
    ),
  );

  it.runIf(has(row, 'tensors'))('on tensors, and in place', () =>
    holds(
      runs,
      fc.asyncProperty(recipes, fc.boolean(), async (recipe, inPlace) => {
        using trial = await open(recipe);
        const expected = await (await trial.uploadWeights()).plain();
        const [{ operands }, [name], tensors] = [trial.sample, trial.names, await trial.upload()];
        const own = row.inPlace ?? '';
        const fits = String(operands[own]?.shape) === String(expected[name].shape);
        const out = inPlace && fits ? trial.out({ [name]: tensors[own] }) : undefined;
        const values = { ...tensors, out };
        const results = has(row, 'method') ? trial.queue(values) : await trial.call(values);
        expectSame(results, expected);
        expectSame(tensors, { ...operands, ...(out !== undefined && { [own]: results[name] }) });
        if (!fits || !has(row, 'function')) return;
        await trial.call({ out: trial.out({ [name]: operands[own] }) });
        expectSame({ [name]: operands[own] }, { [name]: expected[name] });
      }),
    ),
  );
}
