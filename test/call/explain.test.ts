// `explain` and the option `route`, for every operation. No test here names a device's route.
import { expect, it, onTestFinished, vi } from 'vitest';

import { explain, type Explanation } from '../../lib/index.js';
import { describeOperations } from '../operations.js';
import { dtypeOf } from '../support/row.js';
import { failure } from '../support/samples.js';
import { under } from '../support/switched.js';
import { type Changes, has, Trial } from '../support/trial.js';

function explained({ row, device, sample, first }: Trial, changes?: Changes): Promise<Explanation> {
  const operand = sample.operands[first];
  const own = { shape: operand.shape, dtype: dtypeOf(operand), ...row.describe?.(sample) };
  return explain(row.name as 'cholesky', { ...own, device, ...changes } as never);
}

describeOperations('explain for', ['function', 'explain'], (row, id) => {
  const recipes = row.sizes.map(([batch, n], at) => ({
    batch,
    n,
    dtype: row.dtypes[at % row.dtypes.length],
    variant: at,
  }));

  it.each(recipes)('names the route that the call takes: $dtype $batch, n $n', async (recipe) => {
    const trial = await Trial.open(row, id, recipe);
    const { device, route, reason, plan } = await explained(trial);
    expect([device, plan.route]).toEqual([trial.device.id, route]);
    expect(reason).toMatch(/\w/);

    const print = vi.spyOn(console, 'error').mockImplementation(() => undefined);
    onTestFinished(() => print.mockRestore());
    await under({ log: true }, () => trial.call());
    expect(print.mock.calls).toEqual([[expect.stringContaining(`${device}, route '${route}': `)]]);
  });

  it("keeps a small call of 'auto' on the CPU, and says why", async () => {
    const trial = await Trial.open(row, id, { batch: [1], n: 2 });
    const { device, reason } = await explained(trial, { device: 'auto' });
    expect([device, reason]).toEqual(['cpu', expect.stringContaining('On the CPU: ')]);
    trial.judge(await trial.call({ device: undefined }));
  });

  it('rejects where the call would', async () => {
    const trial = await Trial.open(row, id);
    for (const changes of [{ route: 'fast' }, { device: 'gpu' }, { colour: 1 }]) {
      const refusal = failure('ERR_OPTION', new RegExp(Object.keys(changes)[0]));
      await expect(explained(trial, changes)).rejects.toEqual(refusal);
      await expect(trial.call(changes)).rejects.toEqual(refusal);
    }
    await expect(explained(trial, { shape: [] })).rejects.toEqual(failure('ERR_SHAPE'));
  });

  it.runIf(has(row, 'route'))('names a route that can be forced', async () => {
    const trial = await Trial.open(row, id);
    const { route } = await explained(trial);
    expect(await explained(trial, { route })).toMatchObject({ route });
    trial.judge(await trial.call({ route }));
  });
});
