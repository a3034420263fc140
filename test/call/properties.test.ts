// What holds for any shape, input form and options, tried on generated cases.
import fc from 'fast-check';
import { expect, it } from 'vitest';

import {
  cholesky,
  choleskyEx,
  choleskyExSync,
  type HostInput,
  openDevice,
  pinned,
  type Precision,
} from '../../lib/index.js';
import { breachOf, rhoBound } from '../support/contract.js';
import { describeDevices, type DeviceId, floatTypes } from '../support/devices.js';
import { contractFamilies, generate } from '../support/families.js';
import { forms, indicesOf, type Plain } from '../support/forms.js';
import { type FloatArray, type FloatType, inspect } from '../support/oracle.js';
import { holds } from '../support/property.js';
import { failure } from '../support/samples.js';
import { type Route, routes, takes } from '../support/variants.js';

/** Families far from singular, so that only a planted flaw makes a matrix fail. */
const FAMILIES = [
  'covariance',
  'covariance*1e-20',
  'covariance*1e20',
  'graded',
  'kernel+1e-1',
  'diagonal',
  'tridiagonal',
] as const;

/** The indices wrap around. A negative value goes on the diagonal, where it is sure to fail. */
interface Flaw {
  matrix: number;
  i: number;
  j: number;
  value: number;
}

interface Problem {
  dtype: FloatType;
  batchShape: number[];
  n: number;
  family: (typeof FAMILIES)[number];
  seed: number;
  flaws: Flaw[];
  options: { upper: boolean; route: Route | undefined; precision: Precision };
}

const product = (sizes: number[]): number => sizes.reduce((a, b) => a * b, 1);

const extents = fc.oneof(
  { weight: 1, arbitrary: fc.record({ batchShape: axes(0, 2, 2), n: fc.nat(2) }) },
  { weight: 4, arbitrary: fc.record({ batchShape: axes(1, 3, 3), n: between(1, 70) }) },
  { weight: 3, arbitrary: fc.record({ batchShape: axes(1, 300, 1), n: between(1, 12) }) },
  { weight: 1, arbitrary: fc.record({ batchShape: axes(1, 2, 1), n: between(65, 200) }) },
);

function between(min: number, max: number): fc.Arbitrary<number> {
  return fc.integer({ min, max });
}

function axes(least: number, most: number, maxLength: number): fc.Arbitrary<number[]> {
  return fc.array(between(least, most), { maxLength });
}

function problems(id: DeviceId): fc.Arbitrary<Problem> {
  const index = fc.nat(999);
  const value = fc.constantFrom(-1, NaN, Infinity, -Infinity);
  const precisions: Precision[] = id === 'cpu' ? ['full'] : ['full', 'float16'];
  return extents.chain(({ batchShape, n }) => {
    const able = routes[id].filter((variant) => takes(variant, n)).map(({ route }) => route);
    return fc.record({
      dtype: fc.constantFrom(...floatTypes),
      batchShape: fc.constant(batchShape),
      n: fc.constant(n),
      family: fc.constantFrom(...FAMILIES),
      seed: index,
      flaws: fc.array(fc.record({ matrix: index, i: index, j: index, value }), { maxLength: 3 }),
      options: fc.record({
        upper: fc.boolean(),
        route: fc.constantFrom(undefined, ...able),
        precision: fc.constantFrom(...precisions),
      }),
    });
  });
}

/** The input, with NaN in the triangle that is not to be read, and the info that it must earn. */
function pose({ dtype, batchShape, n, family, seed, flaws, options }: Problem): {
  a: Plain;
  info: Int32Array;
} {
  const batch = product(batchShape);
  const data = generate(contractFamilies[family], batch, n, dtype, seed);
  const info = new Int32Array(batch);
  const at = (b: number, row: number, column: number): number =>
    b * n * n + (options.upper ? column * n + row : row * n + column);
  for (let b = 0; b < batch; b++) {
    for (let row = 0; row < n; row++) {
      for (let column = row + 1; column < n; column++) data[at(b, row, column)] = NaN;
    }
  }
  for (const { matrix, i, j, value } of data.length > 0 ? flaws : []) {
    const [b, row] = [matrix % batch, i % n];
    data[at(b, row, value === -1 ? row : j % (row + 1))] = value;
    info[b] = Math.min(info[b] || Infinity, row + 1);
  }
  return { a: { data, shape: [...batchShape, n, n] }, info };
}

function expectSame(actual: { data: unknown; shape: readonly number[] }, expected: Plain): void {
  expect(actual.shape).toEqual(expected.shape);
  const data = actual.data as FloatArray;
  expect([data.constructor, data.length]).toEqual([
    expected.data.constructor,
    expected.data.length,
  ]);
  const firstDifference = data.findIndex((value, i) => !Object.is(value, expected.data[i]));
  expect(firstDifference).toBe(-1);
}

describeDevices('for any problem', (device) => {
  const problem = problems(device);

  /** The result of the plainest call, which the first property holds to the contract. */
  async function solve(one: Problem): Promise<{ a: Plain; factor: Plain; info: Int32Array }> {
    const { a } = pose(one);
    const { factor, info } = await choleskyEx(a, { ...one.options, device });
    return { a, factor: factor as Plain, info: info.data };
  }

  it('the result meets the contract', () =>
    holds(
      200,
      fc.asyncProperty(problem, async (one) => {
        const { n, batchShape, options } = one;
        const { a, info: expected } = pose(one);
        const { factor, info, jitter } = await choleskyEx(a, { ...options, device });
        expect([factor.shape, info.shape, jitter.shape]).toEqual([a.shape, batchShape, batchShape]);
        expect(info.data).toEqual(expected);
        expectSame(a, pose(one).a);
        expect(factor.data).toHaveLength(a.data.length);
        if (a.data.length === 0) return;
        const inspection = inspect(a.data, factor.data as FloatArray, n, options.upper);
        const outcome = { info: info.data, ...inspection };
        const bound = rhoBound(one.dtype, options.precision, n);
        const breaches = Array.from(expected, (status, b) => breachOf(outcome, b, bound, status));
        expect(breaches.filter(Boolean)).toEqual([]);
      }),
    ));

  it('cholesky rejects exactly when a matrix fails, and names each one', () =>
    holds(
      60,
      fc.asyncProperty(problem, async (one) => {
        const { a, factor, info } = await solve(one);
        const indices = [...info.keys()].filter((b) => info[b] !== 0);
        const call = cholesky(a, { ...one.options, device });
        if (indices.length === 0) return expectSame(await call, factor);
        const code = 'ERR_NOT_POSITIVE_DEFINITE';
        await expect(call).rejects.toMatchObject({ code, info, indices });
      }),
    ));

  it('the bits depend neither on the forms of the input and out, nor on the twin', () => {
    const names = Object.keys(forms) as (keyof typeof forms)[];
    const outs = [undefined, 'plain', 'unaligned', 'shared', 'resizable'] as const;
    return holds(
      150,
      fc.asyncProperty(
        problem,
        fc.constantFrom(...names),
        fc.constantFrom(...outs),
        fc.boolean(),
        async (one, form, outForm, sync) => {
          const { a, factor, info } = await solve(one);
          const input = forms[form](a) as HostInput | undefined;
          fc.pre(input !== undefined);
          const out = outForm && forms[outForm]({ ...a, data: a.data.map(() => 7) });
          const options = { ...one.options, n: one.n, out, device };
          const result = await (sync ? choleskyExSync : choleskyEx)(input, options);
          expectSame(result.factor, factor);
          expect(result.info.data).toEqual(info);
          if (out) expectSame(out, factor);
        },
      ),
    );
  });

  it('nor on pinned memory, shards or being watched', () =>
    holds(
      60,
      fc.asyncProperty(
        problem,
        fc.record({ pinIn: fc.boolean(), pinOut: fc.boolean(), watched: fc.boolean() }),
        between(1, 3),
        async (one, { pinIn, pinOut, watched }, shards) => {
          const { a, factor, info } = await solve(one);
          const pin = (): Promise<Plain> => pinned(a.shape, one.dtype) as Promise<Plain>;
          const input = pinIn ? await pin() : a;
          input.data.set(a.data);
          const fractions = [0];
          const watch = {
            signal: new AbortController().signal,
            onProgress: (fraction: number) => void fractions.push(fraction),
          };
          const result = await choleskyEx(input, {
            ...one.options,
            ...(watched && watch),
            out: pinOut ? await pin() : undefined,
            device: new Array<DeviceId>(shards).fill(device),
          });
          expectSame(result.factor, factor);
          expect(result.info.data).toEqual(info);
          expect([...fractions, 1]).toEqual([...fractions, 1].sort((x, y) => x - y));
        },
      ),
    ));

  it('a tensor and a call in place give those bits too', () =>
    holds(
      60,
      fc.asyncProperty(problem, fc.boolean(), async (one, inPlace) => {
        const { a, factor, info } = await solve(one);
        const tensor = await (await openDevice(device)).upload(a);
        const result = tensor.choleskyEx({ ...one.options, out: inPlace ? tensor : undefined });
        expectSame(await result.factor.read(), factor);
        expectSame(await tensor.read(), inPlace ? factor : a);
        expect((await result.info.read()).data).toEqual(info);
        for (const made of [tensor, result.factor, result.info]) made.dispose();

        await choleskyEx(a, { ...one.options, out: a, device });
        expectSame(a, factor);
      }),
    ));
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
        expectSame(await tensor.read(), { data: Float32Array.from(indices), shape });
        tensor.dispose();
      }),
    ));
});
