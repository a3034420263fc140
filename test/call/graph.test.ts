// Every method in a graph: a replay has the bits of the direct call, on whatever its operands hold.
import { expect, it } from 'vitest';

import { describeOperations } from '../operations.js';
import { failure, thrownBy } from '../support/samples.js';
import { under } from '../support/switched.js';
import { expectSame, has, sampleOf, Trial } from '../support/trial.js';

describeOperations('a graph of', ['method'], (row, id) => {
  const recipes = row.sizes.map(([batch, n], at) => ({
    batch,
    n,
    dtype: row.dtypes[(at + 1) % row.dtypes.length],
    variant: at,
  }));

  it.each(recipes)('replays to the same bits: $dtype $batch, n $n', async (recipe) => {
    const trial = await (await Trial.open(row, id, recipe)).uploadWeights();
    const tensors = await trial.upload();
    const capture = () => trial.own(trial.device.capture(() => trial.queue(tensors)));
    const graphs = [
      await under({ graphs: true }, capture),
      await under({ graphs: false }, capture),
    ];
    for (const seed of [2, 3]) {
      const { operands } = sampleOf(row, { ...recipe, seed });
      for (const name of Object.keys(tensors)) void tensors[name].write(operands[name]);
      const direct = trial.queue(tensors);
      for (const graph of graphs) {
        await graph.replay();
        expectSame(graph.outputs, direct);
      }
    }
  });

  it('writes to out at each replay, and not before', async () => {
    const trial = await (await Trial.open(row, id)).uploadWeights();
    const [tensors, places] = [await trial.upload(), await trial.upload(trial.places())];
    const values = { ...tensors, out: trial.out(places) };
    using graph = trial.device.capture(() => trial.queue(values));
    expectSame(places, trial.places());
    await graph.replay();
    for (const name of Object.keys(places)) expect(graph.outputs[name]).toBe(places[name]);
    trial.judge(graph.outputs);
  });
});

describeOperations('a capture refuses', ['function', 'tensors'], (row, id) => {
  it('the function and its twin', async () => {
    const trial = await (await Trial.open(row, id)).uploadWeights();
    const refusal = failure('ERR_OPTION', /cannot record/);
    for (const operands of [{}, await trial.upload()]) {
      for (const call of [() => trial.start(operands), () => trial.callSync(operands)]) {
        expect(thrownBy(() => trial.device.capture(() => void call()))).toEqual(refusal);
      }
    }
    if (has(row, 'method')) trial.judge(trial.queue(await trial.upload()));
  });
});
