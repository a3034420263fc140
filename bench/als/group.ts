// The group `als`: one half-step of alternating least squares, by the clock.
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

import type { Device, Tensor } from 'batchlin';

import type { FloatType } from '../../test/support/oracle.js';
import type { Context } from '../context.js';
import { EPSILON, readRows, worstWithin } from '../everyday/sample.js';
import { timeSteps } from '../everyday/steps.js';
import type { Step } from '../everyday/suite.js';
import { failed } from '../failure.js';
import type { Options } from '../options.js';
import { owning } from '../owning.js';
import { spread } from '../products/reference.js';
import { type Outcomes, outcomesOf } from '../pytorch.js';
import { figure } from '../report.js';
import { peerCells, Table } from '../table.js';
import { byTheClock, efforts, medianOf } from '../timing.js';
import { isGpu } from '../workload.js';
import { drawRatings, inType, PENALTY, type Ratings, type Sizes, solveByLoop } from './problem.js';

const FULL: Sizes = { users: 500_000, items: 50_000, ratings: 25_000_000, rank: 32 };
const CPU_SHARE = 1 / 100;
const SAMPLED_USERS = 200;
/** In units of ε times a user's largest element. The penalty keeps every system well conditioned. */
const BOUND = 1024;

interface Timed {
  microseconds: number;
  /** The solutions of the sampled users. */
  answer: ArrayLike<number>;
  /** How a peer went about it. */
  way?: string;
  steps?: Step[];
}

interface Figures extends Pick<Timed, 'microseconds' | 'steps'> {
  error: number;
  peerMicroseconds?: number;
  peerError?: number;
  peerWay?: string;
  speedUp?: number;
}

interface Setting {
  sizes: Sizes;
  data: Ratings<Float32Array>;
  sampled: number[];
}

function settingOf(device: Device, { scale, seed }: Options): Setting {
  const shrunk = (size: number): number =>
    Math.ceil(size * scale * (isGpu(device) ? 1 : CPU_SHARE));
  const [users, items, ratings] = [FULL.users, FULL.items, FULL.ratings].map(shrunk);
  const sizes = { users, items, ratings, rank: FULL.rank };
  const data = drawRatings(sizes, seed);
  const count = (user: number): number => data.offsets[user + 1] - data.offsets[user];
  const busiest = spread(users, users).reduce((a, b) => (count(b) > count(a) ? b : a));
  return { sizes, data, sampled: [...spread(users, SAMPLED_USERS), busiest] };
}

function timeOurs(device: Device, setting: Setting, data: Ratings, steps: boolean): Promise<Timed> {
  const { items, rank } = setting.sizes;
  return owning(async (own) => {
    const factors = own(await device.upload({ data: data.factors, shape: [items, rank] }));
    const [offsets, indices, values] = [
      own(await device.upload(data.offsets)),
      own(await device.upload(data.indices)),
      own(await device.upload(data.values)),
    ];
    const run = (): Tensor => {
      const { a, b } = factors.segmentEquations(offsets, values, { indices, ridge: PENALTY });
      return a.solveSpdEx(b, { vector: true }).solution;
    };
    const rows = await readRows(own(device.scope(run)), rank, setting.sampled);
    const pass = byTheClock(() => {
      device.scope(() => void run());
      return device.synchronize();
    });
    return {
      microseconds: 1e3 * (await medianOf(pass, efforts.jobs)),
      answer: rows.flatMap((row) => [...row]),
      ...(steps && { steps: await timeSteps(device, run) }),
    };
  });
}

async function timeLoop({ sizes, sampled }: Setting, data: Ratings): Promise<Timed> {
  const everyone = spread(sizes.users, sizes.users);
  const pass = byTheClock(() => Promise.resolve(solveByLoop(data, sizes.rank, everyone)));
  const microseconds = 1e3 * (await medianOf(pass, efforts.jobs));
  return { microseconds, answer: solveByLoop(data, sizes.rank, sampled), way: 'one thread' };
}

/** The peer reads the very same data, from files. */
async function askPyTorch(
  context: Context,
  { sizes, data, sampled }: Setting,
  problems: object[],
): Promise<Outcomes<Timed>> {
  const folder = await mkdtemp(join(tmpdir(), 'batchlin-als-'));
  try {
    for (const name of ['offsets', 'indices', 'values', 'factors'] as const) {
      await writeFile(join(folder, name), data[name]);
    }
    const setting = { folder, rank: sizes.rank, penalty: PENALTY, sampled, effort: efforts.jobs };
    return await outcomesOf<Timed>(context, 'als/time_als.py', setting, problems);
  } finally {
    await rm(folder, { recursive: true });
  }
}

function errorOf({ answer }: Timed, exact: Float64Array, rank: number, dtype: FloatType): number {
  const errors = Array.from(exact, (value, at) => {
    const own = exact.subarray(at - (at % rank), at - (at % rank) + rank);
    const miss = Math.abs(answer[at] - value);
    return miss && miss / (EPSILON[dtype] * Math.max(...own.map(Math.abs)));
  });
  return worstWithin(errors.concat(answer.length === exact.length ? 0 : NaN), BOUND);
}

export async function runAls(context: Context, options: Options): Promise<object> {
  const { device, peers, print } = context;
  const setting = settingOf(device, options);
  const { users, items, ratings, rank } = setting.sizes;
  const types = (['float32', 'float64'] as const).filter((one) => one === (options.dtype ?? one));
  const problems = types.map((dtype) => ({ dtype }));
  const usesPyTorch = peers && (isGpu(device) || options.peer === 'pytorch');
  const pytorch = usesPyTorch ? await askPyTorch(context, setting, problems) : undefined;
  const title = pytorch ? pytorch.title : peers ? 'a JavaScript loop' : undefined;
  const exact = solveByLoop(setting.data, rank, setting.sampled);

  print(
    `\nals${title ? `, against ${title}` : ''}: ${users} users, ${items} items, ` +
      `${ratings} ratings, rank ${rank}; by the clock; errors in units of ε`,
  );
  const table = new Table(print, [
    ['type', -7],
    ['µs', 7],
    ['peer µs', 7],
    ['ratio', 6],
    ['error', 6],
    ["peer's way", -10],
  ]);
  const rows = [];
  for (const problem of problems) {
    const { dtype } = problem;
    const measure = async (): Promise<Figures> => {
      const data = inType(setting.data, dtype);
      const ours = await timeOurs(device, setting, data, options.steps);
      const outcome = peers && !pytorch ? await timeLoop(setting, data) : pytorch?.of(problem);
      if (outcome && failed(outcome)) print(`No peer's time: ${outcome.failure}`);
      const peer = outcome && !failed(outcome) ? outcome : undefined;
      return {
        microseconds: ours.microseconds,
        error: errorOf(ours, exact, rank, dtype),
        steps: ours.steps,
        peerMicroseconds: peer?.microseconds,
        peerError: peer && errorOf(peer, exact, rank, dtype),
        peerWay: peer?.way,
        speedUp: peer && peer.microseconds / ours.microseconds,
      };
    };
    const row = await table.row(problem, [dtype], measure, (figures) => [
      figure(figures.microseconds),
      ...peerCells(figures.peerMicroseconds, figures.speedUp),
      figure(figures.error),
      figures.peerWay ?? '',
    ]);
    for (const step of failed(row) ? [] : (row.steps ?? [])) {
      print(`${figure(step.microseconds).padStart(10)} µs  ${step.call}`);
    }
    rows.push(row);
  }
  return { als: { peer: title, seed: options.seed, sizes: setting.sizes, rows } };
}
