// Random programs, each step awaited or not, beside a model in which every step acts at once.
// Every result must be the model's, and at the end all memory and all slots must be back.
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it } from 'vitest';

import {
  cholesky,
  choleskyEx,
  createRing,
  type Device,
  type HostArray,
  type Lease,
  openDevice,
  type Ring,
  Tensor,
} from '../../lib/index.js';
import { describeDevices } from '../support/devices.js';
import { forms } from '../support/forms.js';
import {
  expectContent,
  factorOf,
  hasFailed,
  isTriangular,
  matricesOf,
  type Matrix,
  toHost,
} from '../support/model.js';
import { holds } from '../support/property.js';
import { failure, thrownBy } from '../support/samples.js';

const MOST_MATRICES = 4;
const SLOTS = 2;

/** Each action reads in its own way the numbers and the flag. Indices wrap around. */
interface Step {
  action: keyof typeof actions;
  x: number;
  y: number;
  flag: boolean;
  awaited: boolean;
  abort: 'never' | 'before' | 'later';
}

/** Views of the same memory share cells. */
interface Cell {
  matrix: Matrix;
}

interface Entry {
  tensor: Tensor;
  cells: Cell[];
}

interface Held {
  lease: Lease<HostArray | Tensor>;
  matrices: Matrix[];
}

const contentOf = ({ cells }: Entry): Matrix[] => cells.map(({ matrix }) => matrix);
const pick = <T>(items: T[], index: number): T | undefined => items[index % items.length];

class World {
  /** Disposed tensors stay, so that steps also meet those. */
  readonly entries: Entry[] = [];
  readonly held: Held[] = [];
  readonly controllers: AbortController[] = [];
  readonly unfinished = new Set<Promise<void>>();
  readonly errors: unknown[] = [];

  constructor(
    readonly device: Device,
    readonly n: number,
    readonly ring: Ring,
  ) {}

  add(tensor: Tensor, matrices: Matrix[]): void {
    this.entries.push({ tensor, cells: matrices.map((matrix) => ({ matrix })) });
  }

  /** Mostly a live one. */
  entry(index: number): Entry | undefined {
    const live = this.entries.filter(({ tensor }) => !tensor.disposed);
    return pick(index % 10 === 9 ? this.entries : live, index);
  }

  input({ x, y }: Step): Float64Array[] {
    return matricesOf(x, 1 + (y % MOST_MATRICES), this.n);
  }

  signal({ abort }: Step): AbortSignal | undefined {
    if (abort === 'never') return undefined;
    const controller = new AbortController();
    if (abort === 'before') controller.abort();
    else this.controllers.push(controller);
    return controller.signal;
  }

  /** Keeps the error of `work` for the end. */
  track(work: Promise<unknown> | void): Promise<void> {
    const tracked: Promise<void> = Promise.resolve(work)
      .catch((error: unknown) => this.errors.push(error))
      .then(() => void this.unfinished.delete(tracked));
    this.unfinished.add(tracked);
    return tracked;
  }
}

/** The result of a call that owes `factors`, or undefined if it was right to reject. */
async function judge<T>(
  call: Promise<T>,
  factors: Matrix[],
  signal: AbortSignal | undefined,
): Promise<T | undefined> {
  const doomed = signal?.aborted ?? false;
  const [outcome] = await Promise.allSettled([call]);
  if (outcome.status === 'rejected' && signal?.aborted && outcome.reason === signal.reason) return;
  expect(doomed, 'an aborted signal was ignored').toBe(false);
  if (factors.includes('spoiled')) await expect(call).rejects.toEqual(failure('ERR_NOT_SYMMETRIC'));
  else if (!factors.some(hasFailed)) return call;
  else await expect(call).rejects.toEqual(failure('ERR_NOT_POSITIVE_DEFINITE'));
  return undefined;
}

async function expectRead(tensor: Tensor, matrices: Matrix[]): Promise<void> {
  const code = tensor.disposed ? 'ERR_DISPOSED' : 'ERR_NOT_SYMMETRIC';
  const fails = tensor.disposed || matrices.includes('spoiled');
  if (fails) await expect(tensor.read()).rejects.toEqual(failure(code));
  else expectContent((await tensor.read()).data, matrices);
}

/** Checks that the slot was left alone, and that the lease is cut off from it afterwards. */
async function release({ lease, matrices }: Held): Promise<void> {
  if (lease instanceof Tensor) {
    const read = expectRead(lease, matrices);
    lease.release();
    await Promise.all([read, expect(lease.read()).rejects.toEqual(failure('ERR_DISPOSED'))]);
  } else {
    const { data } = lease;
    const copy = data.slice();
    lease.release();
    expect(data).toHaveLength(0);
    expectContent(copy, matrices);
  }
}

/** Queues `work` from one entry to another, which must be refused if they do not go together. */
function transfer(from: Entry, to: Entry, results: Matrix[], work: () => unknown): void {
  const shares = from.cells.some((cell) => to.cells.includes(cell));
  let code: string | undefined;
  if (from.tensor.disposed || to.tensor.disposed) code = 'ERR_DISPOSED';
  else if (from.cells.length !== to.cells.length) code = 'ERR_SHAPE';
  else if (shares && from.cells[0] !== to.cells[0]) code = 'ERR_OPTION';
  expect(thrownBy(work)).toEqual(code && failure(code));
  if (code) return;
  // Work fails as a whole.
  const spoiled = results.includes('spoiled');
  to.cells.forEach((cell, b) => (cell.matrix = spoiled ? 'spoiled' : results[b]));
}

/** Each changes the model before its first await, which is where the library fixes the order. */
const actions = {
  async upload(world: World, step: Step) {
    const matrices = world.input(step);
    const form = step.flag ? forms.scattered : forms.plain;
    world.add(await world.device.upload(form(toHost(matrices, world.n)) as HostArray), matrices);
  },

  view(world: World, { x, y, flag }: Step) {
    const entry = world.entry(x);
    if (!entry || entry.tensor.disposed) return;
    const cut = y % entry.cells.length;
    const range = flag ? [0, cut + 1] : [cut, entry.cells.length];
    const { tensor: whole } = entry;
    const tensor = world.device.scope(() => whole.slice(...range).reshape([-1, world.n, world.n]));
    world.entries.push({ tensor, cells: entry.cells.slice(...range) });
  },

  async write(world: World, { x, y, flag }: Step) {
    const entry = world.entry(x);
    if (!entry) return;
    const matrices = matricesOf(y, entry.cells.length, world.n);
    const host = (flag ? forms.scattered : forms.plain)(toHost(matrices, world.n));
    const written = entry.tensor.write(host as HostArray);
    if (entry.tensor.disposed) return expect(written).rejects.toEqual(failure('ERR_DISPOSED'));
    entry.cells.forEach((cell, b) => (cell.matrix = matrices[b]));
    return written;
  },

  async read(world: World, { x }: Step) {
    const entry = world.entry(x);
    if (entry) await expectRead(entry.tensor, contentOf(entry));
  },

  copy(world: World, { x, y }: Step) {
    const [from, to] = [world.entry(x), world.entry(y)];
    // A copy onto itself is no work, so it would not spread an error.
    if (!from || !to || from.cells[0] === to.cells[0]) return;
    transfer(from, to, contentOf(from), () => to.tensor.copyFrom(from.tensor));
  },

  factorInto(world: World, { x, y, flag }: Step) {
    const [from, to] = [world.entry(x), world.entry(y)];
    if (!from || !to) return;
    const input = contentOf(from);
    const checkSymmetric = flag && !input.some(hasFailed);
    const refused = checkSymmetric && input.some(isTriangular);
    const results = input.map((a) => (refused ? 'spoiled' : factorOf(a)));
    transfer(from, to, results, () =>
      world.device.scope(() => void from.tensor.choleskyEx({ out: to.tensor, checkSymmetric })),
    );
  },

  async callOnTensor(world: World, step: Step) {
    const entry = world.entry(step.x);
    if (!entry || entry.tensor.disposed) return;
    const factors = contentOf(entry).map(factorOf);
    const signal = world.signal(step);
    const factor = await judge(cholesky(entry.tensor, { signal }), factors, signal);
    if (factor) world.add(factor, factors);
  },

  async callOnHost(world: World, step: Step) {
    const matrices = world.input(step);
    const signal = world.signal(step);
    const a = toHost(matrices, world.n);
    const call = choleskyEx(a, { device: world.device, signal, out: step.flag ? a : undefined });
    const result = await judge(call, [], signal);
    if (result) expectContent(result.factor.data, matrices.map(factorOf));
  },

  async lease(world: World, step: Step) {
    const { device, ring, n } = world;
    // A call that waits for a slot reads its input late, so only host data, which is borrowed, may.
    const waits = ring.available === 0;
    const chosen = step.flag && !waits ? world.entry(step.x) : undefined;
    const entry = chosen?.tensor.disposed ? undefined : chosen;
    const host = world.input(step);
    const matrices = (entry ? contentOf(entry) : host).map(factorOf);
    const signal = world.signal(step);
    const call = cholesky(entry?.tensor ?? toHost(host, n), { out: ring, device, signal });
    const leased = world.track(
      judge(call, matrices, signal).then((lease) => lease && world.held.push({ lease, matrices })),
    );
    if (!waits) await leased;
  },

  async release(world: World, { x }: Step) {
    if (world.held.length > 0) await release(world.held.splice(x % world.held.length, 1)[0]);
  },

  abort(world: World, { x }: Step) {
    // Of the latest few, whose calls may still be under way.
    pick(world.controllers.slice(-3), x)?.abort();
  },

  dispose(world: World, { x }: Step) {
    world.entry(x)?.tensor.dispose();
  },
};

async function finish(world: World): Promise<void> {
  while (world.unfinished.size > 0 || world.held.length > 0) {
    for (const held of world.held.splice(0)) void world.track(release(held));
    await setImmediate();
  }
  const reads = world.entries.map((entry) => expectRead(entry.tensor, contentOf(entry)));
  for (const { tensor } of world.entries) tensor.dispose();
  await Promise.all(reads.map((read) => world.track(read)));
}

const steps = fc.array(
  fc.record<Step>({
    action: fc.constantFrom(...(Object.keys(actions) as Step['action'][])),
    x: fc.nat(999),
    y: fc.nat(999),
    flag: fc.boolean(),
    awaited: fc.nat(3).map((draw) => draw === 0),
    abort: fc.constantFrom('never', 'later', 'never', 'later', 'before'),
  }),
  { maxLength: 60, size: 'max' },
);

describeDevices('any sequence of steps', (id) => {
  it.each(['host', 'device'])('agrees with the model, with a %s ring', (place) =>
    holds(
      60,
      fc.asyncProperty(fc.constantFrom(2, 7, 33, 70), steps, async (n, program) => {
        const device = await openDevice(id);
        await device.synchronize();
        const { live } = device.memory();
        const shape = [MOST_MATRICES, n, n];
        const ringDevice = place === 'host' ? undefined : device;
        const ring = await createRing({ shape, slots: SLOTS, device: ringDevice });
        const world = new World(device, n, ring);
        const first = matricesOf(n, MOST_MATRICES, n);
        world.add(await device.upload(toHost(first, n)), first);

        for (const step of program) {
          const done = world.track((async () => actions[step.action](world, step))());
          if (step.awaited) await done;
        }
        await finish(world);
        const { available } = ring;
        ring.dispose();
        await device.synchronize();

        if (world.errors.length > 0) throw world.errors[0];
        expect(available).toBe(SLOTS);
        expect(device.memory().live).toBe(live);
      }),
    ),
  );
});
