// Arrays of other libraries that are refused: the line in each message converts the real thing.
import '@tensorflow/tfjs-backend-cpu';
import * as tf from '@tensorflow/tfjs-core';
import { Float64, Int64, Table, tableFromArrays, vectorFromArray } from 'apache-arrow';
import { matrix, sparse } from 'mathjs';
import { expect, it } from 'vitest';

import { cholesky, openDevice, type BatchlinError, type HostInput } from '../../lib/index.js';
import { failure } from '../support/samples.js';

// TensorFlow.js would otherwise advertise its other back ends.
tf.enableProdMode();

const rows = [
  [4, 2, 1],
  [2, 10, 0],
];
const table = tableFromArrays({
  a: Float32Array.of(4, 2),
  b: BigInt64Array.of(2n, 10n),
  c: Uint8Array.of(1, 0),
});
const gapped = vectorFromArray([1n, null], new Int64());
const withGaps = new Table({ a: gapped, b: vectorFromArray([null, 0.5], new Float64()) });

const AsyncFunction = (async () => {}).constructor as FunctionConstructor;

it.each([
  ['an Arrow table', 'table', table, rows],
  ['an Arrow table', 'table', table.concat(table).slice(1, 3), [rows[1], rows[0]]],
  ['an Arrow table', 'table', table.batches[0], rows],
  [
    'an Arrow table',
    'table',
    withGaps,
    [
      [1, NaN],
      [NaN, 0.5],
    ],
  ],
  ['an Arrow column', 'column', gapped, [1, NaN]],
  ['a tensor of TensorFlow.js', 'tensor', tf.tensor2d(rows), rows],
  ['a tensor of TensorFlow.js', 'tensor', tf.scalar(3, 'int32'), 3],
  ['a matrix of mathjs', 'matrix', matrix(rows), rows],
  ['a matrix of mathjs', 'matrix', sparse(rows), rows],
])('refuses %s with a line that converts it (%#)', async (name, variable, value, expected) => {
  const device = await openDevice('cpu');
  const refusal = failure('ERR_DTYPE', new RegExp(`received ${name}\\. This converts it`));
  await expect(cholesky(value as never)).rejects.toEqual(refusal);
  const error = await device.upload(value as never).catch((thrown: unknown) => thrown);
  expect(error).toEqual(refusal);
  const [, line] = (error as BatchlinError).message.split('`');
  const converted = (await new AsyncFunction(variable, `return ${line};`)(value)) as HostInput;
  using tensor = await device.upload(converted);
  expect(await tensor.toArray()).toEqual(expected);
});

it("uploads the typed array of each of a table's columns", async () => {
  const device = await openDevice('cpu');
  for (const at of [0, 1, 2]) {
    using column = await device.upload(table.getChildAt(at)?.toArray(), { dtype: 'float64' });
    expect(await column.toArray()).toEqual(rows.map((row) => row[at]));
  }
});
