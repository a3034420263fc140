// Every operation's results: right at each size, and the same from function, twin, tensors and method.
import { describe, expect, it } from 'vitest';

import * as batchlin from '../../lib/index.js';
import { describeOperations, operations } from '../operations.js';
import { uploadUnaligned } from '../support/layer-oracle.js';
import { failure, thrownBy } from '../support/samples.js';
import { expectSame, has, mapValues, type Results, sampleOf, Trial } from '../support/trial.js';

const { Tensor } = batchlin;

function expectPlace(results: Results, place: 'host' | 'device'): void {
  for (const result of Object.values(results)) {
    expect(result instanceof Tensor ? 'device' : 'host').toBe(place);
  }
}

describe('the table', () => {
  it('has a row for each function that has a Sync twin', () => {
    const twins = Object.keys(batchlin).filter((name) => name.endsWith('Sync'));
    const rows = operations.filter((row) => has(row, 'function'));
    expect(new Set(rows.map(({ name }) => `${name}Sync`))).toEqual(new Set(twins));
  });

  it('knows which of them are methods', () => {
    expect(operations.filter((row) => has(row, 'method') !== row.name in Tensor.prototype)).toEqual(
      [],
    );
  });
});

describeOperations('the results of', [], (row, id) => {
  const recipes = row.dtypes.flatMap((dtype, turn) =>
    row.sizes.map(([batch, n], at) => ({ dtype, batch, n, variant: at + 3 * turn })),
  );

  it.each(recipes)('are right in every form of call: $dtype $batch, n $n', async (recipe) => {
    const trial = await Trial.open(row, id, recipe);
    if (has(row, 'function')) {
      const results = await trial.call();
      expectPlace(results, 'host');
      trial.judge(results);
      expectSame(trial.callSync(), results);
      expectSame(trial.sample.operands, sampleOf(row, recipe).operands);
    }
    if (!has(row, 'tensors')) return;

    const expected = await (await trial.uploadWeights()).plain();
    if (trial.sample.weights || !has(row, 'function')) trial.judge(expected);
    const tensors = await trial.upload();
    const found: Results[] = has(row, 'method') ? [trial.queue(tensors)] : [];
    if (has(row, 'function')) found.push(await trial.call(tensors), trial.callSync(tensors));
    for (const results of found) {
      expectPlace(results, 'device');
      expectSame(results, expected);
    }
    expectSame(tensors, trial.sample.operands);
  });

  it('are refused by the judge when one element is off', async () => {
    const trial = await (await Trial.open(row, id)).uploadWeights();
    for (const name of trial.names) {
      const results = await trial.plain();
      const { data } = results[name];
      data[data.length - 1] += data instanceof Uint8Array ? 64 : 1;
      expect(() => trial.judge(results), name).toThrow();
    }
  });
});

describeOperations('a tensor among host operands of', ['function', 'tensors'], (row, id) => {
  it('puts the results on its device, and no copy stays there', async () => {
    const trial = await Trial.open(row, id, { variant: 3 });
    const [expected, tensors] = [await trial.plain(), await trial.upload()];
    await trial.call(tensors);
    await trial.device.synchronize();
    const { live } = trial.device.memory();
    for (const [name, tensor] of Object.entries(tensors)) {
      const results = await trial.call({ [name]: tensor, device: undefined });
      expectPlace(results, 'device');
      expectSame(results, expected);
      mapValues(results, (result) => (result as batchlin.Tensor).dispose());
    }
    await trial.plain();
    await trial.device.synchronize();
    expect(trial.device.memory().live).toBeLessThanOrEqual(live);
  });

  it('may be disposed once the call is made, but not before', async () => {
    const trial = await Trial.open(row, id);
    const [expected, tensors] = [await trial.plain(), await trial.upload()];
    const call = trial.call(tensors);
    mapValues(tensors, (tensor) => tensor.dispose());
    expectSame(await call, expected);
    await expect(trial.call(tensors)).rejects.toEqual(failure('ERR_DISPOSED'));
  });
});

describeOperations('the method', ['method'], (row, id) => {
  // A kernel may sum in another order where it cannot load whole vectors.
  it('is right on views that are off alignment', async () => {
    const trial = await (await Trial.open(row, id, { n: 36, variant: 1 })).uploadWeights();
    const { operands } = trial.sample;
    const views: Results = {};
    for (const [name, host] of Object.entries(operands)) {
      views[name] = trial.own(await uploadUnaligned(trial.device, host));
    }
    trial.judge(trial.queue(views));
  });

  it('takes only live tensors, and none of the options of a function', async () => {
    const trial = await (await Trial.open(row, id)).uploadWeights();
    const tensors = await trial.upload();
    const refusal = (changes: object): unknown =>
      thrownBy(() => trial.queue({ ...tensors, ...changes }));
    for (const option of ['device', 'signal', 'onProgress', 'colour']) {
      expect(refusal({ [option]: id })).toEqual(failure('ERR_OPTION', new RegExp(`'${option}'`)));
    }
    const gone = await trial.upload();
    for (const [name, host] of Object.entries(trial.sample.operands)) {
      gone[name].dispose();
      const named = new RegExp(name === trial.first ? '.' : `Expected (\\w+\\.)?${name} to be`);
      expect(refusal({ [name]: gone[name] }), name).toEqual(failure('ERR_DISPOSED', named));
      if (name === trial.first) continue;
      expect(refusal({ [name]: host }), name).toEqual(failure('ERR_OPTION', named));
    }
  });
});

describeOperations('empty operands of', [], (row, id) => {
  const sizes = [
    { batch: [0], n: 4 },
    { batch: [2, 0], n: 3 },
    { batch: [0, 3], n: 40 },
    { batch: [3], n: 0 },
    { batch: [], n: 0 },
  ].filter(({ n }) => n > 0 || !row.positive);

  it.each(sizes)('give results of the right shape: $batch, n $n', async (size) => {
    for (const variant of [0, 2]) {
      const trial = await Trial.open(row, id, { ...size, variant });
      if (has(row, 'function')) {
        trial.judge(await trial.call());
        trial.judge(trial.callSync({ out: trial.out(trial.places()) }));
        if (has(row, 'deviceList')) trial.judge(await trial.call({ device: [id, id] }));
      }
      if (!has(row, 'tensors')) continue;
      const tensors = await (await trial.uploadWeights()).upload();
      const out = trial.out(await trial.upload(trial.places()));
      if (has(row, 'function')) trial.judge(await trial.call(tensors));
      if (has(row, 'method')) trial.judge(trial.queue({ ...tensors, out }));
    }
  });
});
