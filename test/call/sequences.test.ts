// Random programs of calls of any operations, each awaited or not. Every result must be that of the
// operands as they were in call order, and at the end all memory and all slots must be back.
import fc from 'fast-check';
import { expect, it } from 'vitest';

import { createRing, openDevice, Tensor } from '../../lib/index.js';
import type { Device, Graph, HostArray, Ring } from '../../lib/index.js';
import { operations } from '../operations.js';
import { describeDevices } from '../support/devices.js';
import { holds } from '../support/property.js';
import type { Feature, Recipe, Row } from '../support/row.js';
import { type Changes, expectSame, has, lentOf, type Results } from '../support/trial.js';
import { sampleOf, Trial } from '../support/trial.js';

const SEEDS = [1, 2, 3];

interface Step {
  action: keyof typeof actions;
  /** Which operation, and which of its contents. Both wrap around. */
  actor: number;
  content: number;
  flag: boolean;
  awaited: boolean;
  abort: 'never' | 'before' | 'later';
}

/** One operation, with tensors that hold one of a few contents whose results are known. */
interface Actor {
  trial: Trial;
  contents: { operands: Results<HostArray>; expected: Results }[];
  tensors: Results<Tensor>;
  /** The results that are due from the tensors, once the steps so far have run. */
  due: Results;
  places: Results<Tensor>;
  graph?: Graph<Results<Tensor>>;
  rings: Ring[];
  lent: string;
}

async function prepare(row: Row, device: Device, recipe: Partial<Recipe>): Promise<Actor> {
  const trial = await new Trial(row, device, sampleOf(row, recipe)).uploadWeights();
  const contents: Actor['contents'] = [];
  for (const seed of SEEDS) {
    const { operands } = sampleOf(row, { ...recipe, seed });
    contents.push({ operands, expected: await trial.plain(operands) });
  }
  trial.judge(contents[0].expected);
  const [tensors, places] = [await trial.upload(), await trial.upload(trial.places())];
  const lent = lentOf(trial.sample);
  const rings: Ring[] = [];
  for (const place of has(row, 'function', 'ring') ? [undefined, device] : []) {
    const options = { ...trial.sample.results[lent], slots: 1, device: place };
    rings.push(trial.own(await createRing(options as never)));
  }
  const capture = () => trial.own(device.capture(() => trial.queue(tensors)));
  const graph = has(row, 'method') ? capture() : undefined;
  return { trial, contents, tensors, due: contents[0].expected, places, graph, rings, lent };
}

/** Queues every read before it waits for any. */
async function expectResults(results: Results, expected: Results): Promise<void> {
  const reads = Object.entries(results).map(async ([name, result]) => [
    name,
    result instanceof Tensor ? await result.read() : result,
  ]);
  expectSame(Object.fromEntries(await Promise.all(reads)) as Results, expected);
}

/** Gives the results, or undefined if the call was right to reject. */
async function attempt(
  trial: Trial,
  values: Changes,
  signal?: AbortSignal,
): Promise<Results | undefined> {
  const doomed = signal?.aborted ?? false;
  try {
    const results = await trial.call({ ...values, signal });
    expect(doomed, 'an aborted signal was ignored').toBe(false);
    return results;
  } catch (error) {
    if (signal?.aborted && error === signal.reason) return undefined;
    throw error;
  }
}

type Action = (actor: Actor, step: Step, signal?: AbortSignal) => Promise<unknown>;

const contentOf = ({ contents }: Actor, { content }: Step) => contents[content % contents.length];

/** Each acts before its first await, which is where the library fixes the order. */
const actions = {
  write(actor, step) {
    const { operands, expected } = contentOf(actor, step);
    actor.due = expected;
    const tensors = Object.entries(actor.tensors);
    return Promise.all(tensors.map(([name, tensor]) => tensor.write(operands[name])));
  },

  method({ trial, tensors, places, due }, { flag }) {
    const out = flag ? trial.out(places) : undefined;
    return expectResults(trial.queue({ ...tensors, out }), due);
  },

  replay({ graph, due }) {
    return Promise.all([graph?.replay(), expectResults(graph?.outputs ?? {}, due)]);
  },

  async onTensors({ trial, tensors, due }, { flag }, signal) {
    const results = flag ? trial.callSync(tensors) : await attempt(trial, tensors, signal);
    if (results) await expectResults(results, due);
  },

  async onHost(actor, step, signal) {
    const [{ trial }, { operands, expected }] = [actor, contentOf(actor, step)];
    const out = step.flag ? trial.out(trial.places()) : undefined;
    const results = await attempt(trial, { ...operands, out }, signal);
    if (results) expectSame(results, expected);
  },

  // A call that waits for a slot reads its operands late, so they are host data, which stays.
  async lease(actor, step, signal) {
    const { operands, expected } = contentOf(actor, step);
    const results = await attempt(
      actor.trial,
      { ...operands, out: actor.rings[+step.flag] },
      signal,
    );
    if (!results) return;
    using lease = results[actor.lent] as HostArray & Disposable;
    await expectResults({ ...results, [actor.lent]: lease }, expected);
  },
} satisfies Record<string, Action>;

const NEEDS: Record<Step['action'], Feature[]> = {
  write: [],
  method: ['method'],
  replay: ['method'],
  onTensors: ['function'],
  onHost: ['function'],
  lease: ['function', 'ring'],
};

async function perform(actors: Actor[], program: Step[]): Promise<void> {
  const [running, errors]: [Promise<unknown>[], unknown[]] = [[], []];
  let controller: AbortController | undefined;
  for (const step of program) {
    const actor = actors[step.actor % actors.length];
    if (!has(actor.trial.row, ...NEEDS[step.action])) continue;
    const earlier = controller;
    controller = step.abort === 'never' ? undefined : new AbortController();
    if (step.abort === 'before') controller?.abort();
    const act = async () => (actions[step.action] as Action)(actor, step, controller?.signal);
    const done = act().catch((error: unknown) => errors.push(error));
    running.push(done);
    earlier?.abort();
    if (step.awaited) await done;
  }
  await Promise.all(running);
  if (errors.length > 0) throw errors[0];
  expect(actors.flatMap(({ rings }) => rings).filter((ring) => ring.available !== 1)).toEqual([]);
}

const programs = fc.array(
  fc.record<Step>({
    action: fc.constantFrom(...(Object.keys(actions) as Step['action'][])),
    actor: fc.nat(9),
    content: fc.nat(9),
    flag: fc.boolean(),
    awaited: fc.nat(3).map((draw) => draw === 0),
    abort: fc.constantFrom('never', 'never', 'later', 'later', 'before'),
  }),
  { maxLength: 50, size: 'max' },
);

describeDevices('any sequence of calls', (id) => {
  const rows = operations.filter((row) => has(row, 'tensors'));
  const recipes = fc.record({ n: fc.constantFrom(2, 7, 33, 70), variant: fc.nat(59) });

  it.each(rows.map((row) => [row.title ?? row.name, row] as const))(
    'of %s and another operation acts in call order',
    (_, row) =>
      holds(
        6,
        fc.asyncProperty(
          fc.nat(rows.length - 1),
          recipes,
          programs,
          async (other, recipe, steps) => {
            const device = await openDevice(id);
            await device.synchronize();
            const { live } = device.memory();
            const actors: Actor[] = [];
            try {
              for (const each of [row, rows[other]])
                actors.push(await prepare(each, device, recipe));
              await perform(actors, steps);
            } finally {
              for (const { trial } of actors) trial[Symbol.dispose]();
            }
            await device.synchronize();
            expect(device.memory().live).toBeLessThanOrEqual(live);
          },
        ),
      ),
  );
});
