// The option `out` of every operation: what it takes, what it refuses, and what stays untouched.
import { expect, it } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { describeOperations } from '../operations.js';
import { forms, OUT_FORMS } from '../support/forms.js';
import { dtypeOf } from '../support/row.js';
import { failure, thrownBy } from '../support/samples.js';
import { expectSame, has, mapValues, type Results, Trial } from '../support/trial.js';

/** Each place by itself, and all together. */
function subsetsOf<T>(places: Results<T>): Results<T>[] {
  const singles = Object.entries(places).map(([name, place]) => ({ [name]: place }));
  return singles.length > 1 ? [...singles, places] : singles;
}

function arrayLike({ data }: HostArray, ...args: unknown[]): HostArray['data'] {
  return Reflect.construct(data.constructor, args) as HostArray['data'];
}

describeOperations('host memory as out of', ['function'], (row, id) => {
  it.each(OUT_FORMS)('is filled and returned: %s', async (form) => {
    const trial = await Trial.open(row, id, { variant: 1 });
    const expected = await trial.plain();
    for (const bare of [false, true]) {
      for (const subset of subsetsOf(trial.places())) {
        const places = mapValues(subset, (place) => forms[form](place as never));
        const out = trial.out(bare ? mapValues(places, ({ data }) => data) : places);
        const results = bare ? trial.callSync({ out }) : await trial.call({ out });
        expectSame(results, expected);
        for (const [name, { data }] of Object.entries(places)) {
          expect((results[name] as HostArray).data).toBe(data);
        }
      }
    }
  });

  it('is written up to its ends, and no further', async () => {
    const trial = await Trial.open(row, id, { n: 5 });
    const wholes = mapValues(trial.places(), (place) => arrayLike(place, place.data.length + 9));
    mapValues(wholes, (whole) => whole.fill(7));
    const out = trial.out(mapValues(wholes, (whole) => whole.subarray(1, -8)));
    expectSame(await trial.call({ out }), await trial.plain());
    for (const whole of Object.values(wholes)) {
      expect([whole[0], ...whole.subarray(-8)]).toEqual(new Array(9).fill(7));
    }
  });

  it('is refused, and not written, unless it fits', async () => {
    const trial = await Trial.open(row, id);
    for (const [name, place] of Object.entries(trial.places())) {
      const { data, shape } = place;
      const other = data instanceof Float64Array ? Float32Array : Float64Array;
      const misfits: [string, unknown][] = [
        ['ERR_SHAPE', arrayLike(place, data.length - 1)],
        ['ERR_SHAPE', arrayLike(place, data.length + 1)],
        ['ERR_DTYPE', new other(data.length)],
      ];
      if (dtypeOf(place) !== 'bytes') {
        misfits.push(
          ['ERR_SHAPE', { data, shape: [1, ...shape] }],
          ['ERR_OPTION', forms.scattered(place as never)],
        );
      }
      if (has(row, 'tensors')) misfits.push(['ERR_OPTION', (await trial.upload({ place })).place]);
      for (const [code, misfit] of misfits) {
        const places = trial.places();
        const out = trial.out({ ...places, [name]: misfit });
        await expect(trial.call({ out })).rejects.toEqual(failure(code, /\bout\b/));
        expectSame(places, trial.places());
      }
    }
  });

  it.runIf(has(row, 'tensors'))('is refused where it overlaps an operand in part', async () => {
    const trial = await Trial.open(row, id);
    for (const [operandName, operand] of Object.entries(trial.sample.operands)) {
      for (const [name, place] of Object.entries(trial.places())) {
        const buffer = new ArrayBuffer(8 + operand.data.byteLength + place.data.byteLength);
        const data = arrayLike(operand, buffer, 0, operand.data.length);
        data.set(operand.data);
        const before = buffer.slice(0);
        const out = trial.out({ [name]: arrayLike(place, buffer, 8, place.data.length) });
        const call = trial.call({ [operandName]: { ...operand, data }, out });
        if (row.hostOverlap) {
          expectSame(await call, await trial.plain());
          continue;
        }
        await expect(call, `${name} on ${operandName}`).rejects.toEqual(failure('ERR_OPTION'));
        expect(Buffer.from(buffer).equals(Buffer.from(before))).toBe(true);
      }
    }
  });
});

describeOperations('tensors as out of', ['tensors'], (row, id) => {
  /** The function and the method, as far as the row has them. */
  function callsOf(trial: Trial): ((changes: Results<unknown>) => Promise<Results>)[] {
    const queue = async (changes: Results<unknown>): Promise<Results> => trial.queue(changes);
    const call = (changes: Results<unknown>): Promise<Results> => trial.call(changes);
    return [...(has(row, 'function') ? [call] : []), ...(has(row, 'method') ? [queue] : [])];
  }

  it('are filled and returned', async () => {
    const trial = await (await Trial.open(row, id, { variant: 1 })).uploadWeights();
    const [expected, tensors] = [await trial.plain(), await trial.upload()];
    for (const call of callsOf(trial)) {
      for (const subset of subsetsOf(trial.places())) {
        const places = await trial.upload(subset);
        const results = await call({ ...tensors, out: trial.out(places) });
        expectSame(results, expected);
        for (const name of Object.keys(places)) expect(results[name]).toBe(places[name]);
      }
    }
  });

  it('are refused, and not written, unless they fit', async () => {
    const trial = await (await Trial.open(row, id)).uploadWeights();
    const [tensors, places] = [await trial.upload(), await trial.upload(trial.places())];
    for (const [name, { shape, dtype }] of Object.entries(places)) {
      const zeros = (sizes: readonly number[], type = dtype): unknown =>
        trial.own(trial.device.zeros(sizes, { dtype: type }));
      const gone = trial.device.zeros(shape, { dtype });
      gone.dispose();
      const misfits: [string, unknown][] = [
        ['ERR_SHAPE', zeros([2, ...shape])],
        ['ERR_DTYPE', zeros(shape, dtype === 'float64' ? 'float32' : 'float64')],
        ['ERR_OPTION', trial.places()[name]],
        ['ERR_DISPOSED', gone],
      ];
      for (const call of callsOf(trial)) {
        for (const [code, misfit] of misfits) {
          const out = trial.out({ ...places, [name]: misfit });
          await expect(call({ ...tensors, out })).rejects.toEqual(failure(code, /\bout\b/));
        }
      }
    }
    expectSame(places, trial.places());
    if (trial.names.length === 1 || !has(row, 'method')) return;
    const unknown = thrownBy(() => trial.queue({ ...tensors, out: { colour: 1 } }));
    expect(unknown).toEqual(failure('ERR_OPTION', /\bout\b/));
  });

  if (!row.inPlace) return;
  const { inPlace } = row;

  it.each(row.sizes.map(([batch, n]) => ({ batch, n })))(
    'may be the operand itself, as may host memory: $batch, n $n',
    async (size) => {
      const trial = await (await Trial.open(row, id, size)).uploadWeights();
      const [name] = trial.names;
      const expected = await trial.plain();
      for (const call of callsOf(trial)) {
        const tensors = await trial.upload();
        const results = await call({ ...tensors, out: trial.out({ [name]: tensors[inPlace] }) });
        expect(results[name]).toBe(tensors[inPlace]);
        expectSame(results, expected);
      }
      if (!has(row, 'function')) return;
      for (const form of OUT_FORMS) {
        const own = forms[form](trial.sample.operands[inPlace] as never);
        const results = await trial.call({ [inPlace]: own, out: trial.out({ [name]: own }) });
        expect((results[name] as HostArray).data).toBe(own.data);
        expectSame(results, expected);
      }
    },
  );
});
