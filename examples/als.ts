// Completes a matrix of ratings by alternating least squares. Users and items have from a few
// ratings to thousands, and nothing is padded or read until the last sweep has ended.
//
// The ratings are made up: products of hidden factors, plus noise.
// Usage: node build/js/examples/als.js [--device cpu]
import type { Device, Tensor } from 'batchlin';

import { printTable, runExample } from './support/program.js';

const [USERS, ITEMS, RANK] = [5000, 1000, 8];
const [KNOWN, HELD_OUT] = [300_000, 20_000];
const NOISE = 0.5; // Its standard deviation, which no prediction can beat.
const PENALTY = 1;
const SWEEPS = 10;

/** A row for each rating. */
type Ratings = Record<'users' | 'items' | 'values', Tensor>;

/** The ratings in order of one side's ids: where each id's begin, the other side's ids, the values. */
type Groups = Record<'offsets' | 'indices' | 'weights', Tensor>;

function predict(
  ofUsers: Tensor,
  ofItems: Tensor,
  { users, items }: Omit<Ratings, 'values'>,
): Tensor {
  return ofUsers.take(users).mul(ofItems.take(items)).sum(1);
}

function makeRatings(device: Device, count: number, seed: number): Ratings {
  const dtype = 'float64';
  const ids = (end: number, seed: number): Tensor => {
    const uniform = device.rand([count], { seed, dtype });
    return uniform.mul(uniform).mul(end).astype('int32'); // Low ids are by far the most frequent.
  };
  const pairs = { users: ids(USERS, seed), items: ids(ITEMS, seed + 1) };
  const hidden = (rows: number, seed: number): Tensor =>
    device.randn([rows, RANK], { seed, dtype });
  const noise = device.randn([count], { seed, dtype }).mul(NOISE);
  return { ...pairs, values: predict(hidden(USERS, 1), hidden(ITEMS, 2), pairs).add(noise) };
}

async function groupBy(
  ids: Tensor,
  count: number,
  others: Tensor,
  values: Tensor,
): Promise<Groups> {
  const offsets = new Int32Array(count + 1);
  for (const id of (await ids.read()).data) offsets[id + 1]++;
  const { indices: order } = ids.topK(ids.shape[0], { largest: false }); // A stable sort.
  return {
    offsets: (await ids.device.upload(offsets)).cumsum(),
    indices: others.take(order),
    weights: values.take(order),
  };
}

/**
 * Fits one side's factors into `out`, by a ridge regression on the other side's for each id.
 * `segmentEquations` would make the same systems in one call.
 */
function fit(fixed: Tensor, { offsets, indices, weights }: Groups, out: Tensor): void {
  const grams = fixed.segmentGram(offsets, { indices }).addDiagonal(PENALTY);
  const sides = fixed.segmentSum(offsets, { indices, weights });
  out.copyFrom(grams.solveSpdEx(sides, { vector: true }).solution);
}

async function main(device: Device): Promise<void> {
  const known = device.scope(() => makeRatings(device, KNOWN, 3));
  const heldOut = device.scope(() => makeRatings(device, HELD_OUT, 5));
  const byUser = await groupBy(known.users, USERS, known.items, known.values);
  const byItem = await groupBy(known.items, ITEMS, known.users, known.values);

  const started = performance.now();
  const ofUsers = device.zeros([USERS, RANK], { dtype: 'float64' });
  const ofItems = device.randn([ITEMS, RANK], { seed: 7, dtype: 'float64' });
  const errorOf = (ratings: Ratings): Tensor =>
    predict(ofUsers, ofItems, ratings).sub(ratings.values).pow(2).mean().sqrt();
  const errors = Array.from({ length: SWEEPS }, () =>
    device.scope(() => {
      fit(ofItems, byUser, ofUsers);
      fit(ofUsers, byItem, ofItems);
      return device.stack([errorOf(known), errorOf(heldOut)]);
    }),
  );
  const rows = await device.stack(errors).toArray<number[][]>();
  const milliseconds = (performance.now() - started).toFixed(1);

  console.log(
    `Data    ${KNOWN} ratings of ${ITEMS} items by ${USERS} users, with noise of ${NOISE}`,
  );
  console.log(`Time    ${milliseconds} ms for ${SWEEPS} sweeps at rank ${RANK}`);
  printTable(
    { Sweep: 0, 'RMS error, known': 6, 'Held out': 6 },
    rows.map((row, sweep) => [sweep + 1, ...row]),
  );
}

await runExample(main);
