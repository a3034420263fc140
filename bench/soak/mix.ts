// The kinds of call that the soak makes, and how often it draws each.
import assert from 'node:assert/strict';

import {
  cholesky,
  choleskyEx,
  choleskyExSync,
  choleskySync,
  createRing,
  type Device,
  type ErrorCode,
  type HostArray,
  type Tensor,
} from 'batchlin';

import type { Case, Cases } from './cases.js';
import { judgeEx, judgeFactor } from './judge.js';

/** Fewer than the calls in flight, so that some wait for a slot. */
const RING_SLOTS = 2;
/** Of the calls of a kind that has no list of cases of its own. */
const LARGE_SHARE = 0.001;

/** `choice`, in [0, 1), settles whatever else a kind varies. Gives 'aborted' if the call was. */
type Run = (one: Case, choice: number) => Promise<void | 'aborted'>;

type Kind = [name: string, weight: number, run: Run, cases?: Case[]];

export interface Call {
  kind: string;
  caseName: string;
  /** Rejects if the library's answer is wrong. */
  run: () => Promise<void | 'aborted'>;
}

export interface Mix {
  /** Each kind on its largest cases, so that no pool first grows at a rare draw late in the run. */
  opening: Call[];
  draw(uniform: () => number): Call;
  /** Throws unless every slot of every ring is free. */
  requireIdle(): void;
}

function pick<T>(list: readonly T[], choice: number): T {
  return list[Math.floor(choice * list.length)];
}

type BadCall = [expected: ErrorCode, call: () => Promise<unknown>];

function badCalls(device: Device, { plain, tensor, n }: Case): BadCall[] {
  const disposed = (): Tensor => {
    const view = tensor.slice();
    view.dispose();
    return view;
  };
  return [
    ['ERR_SHAPE', () => cholesky({ data: plain.data, shape: [n + 1, n] }, { device })],
    ['ERR_SHAPE', () => cholesky(plain, { device, out: new Float32Array(plain.data.length + 1) })],
    ['ERR_DTYPE', () => cholesky(new Int32Array(4), { device, n: 2 })],
    ['ERR_OPTION', () => cholesky(plain, { device, lower: true } as object)],
    ['ERR_OPTION', () => cholesky(tensor, { route: device.kind === 'cpu' ? 'warp' : 'panel' })],
    ['ERR_DISPOSED', () => cholesky(disposed())],
  ];
}

export async function createMix(device: Device, cases: Cases): Promise<Mix> {
  const capacity = Math.max(...cases.large.map(({ factor }) => factor.length));
  const layout = { shape: [capacity], dtype: 'float32', slots: RING_SLOTS } as const;
  const hostRing = await createRing(layout);
  const deviceRing = await createRing({ ...layout, device });
  const on = (one: Case): Case['settings'] & { device: Device } => ({ ...one.settings, device });

  const inPlace: Run = (one) => {
    const copy = { ...one.plain, data: one.plain.data.slice() };
    return judgeEx(one, () => choleskyEx(copy, { ...on(one), out: copy }));
  };
  const uploaded: Run = async (one) => {
    const a = await device.upload(one.plain);
    const result = a.choleskyEx(one.settings);
    a.dispose();
    return judgeEx(one, () => result);
  };
  const badArguments: Run = (one, choice) => {
    const [code, call] = pick(badCalls(device, one), choice);
    return assert.rejects(call, { code });
  };

  /** A call that is aborted once it has begun may instead end first, with the right result. */
  const aborted =
    (when: 'before' | 'queued' | 'running'): Run =>
    async (one, choice) => {
      const controller = new AbortController();
      const reason = new Error('aborted by the soak');
      const abort = (): void => controller.abort(reason);
      const onProgress = when === 'running' ? abort : undefined;
      const options = { ...on(one), signal: controller.signal, onProgress };
      const call = pick<() => Promise<HostArray | Tensor>>(
        [
          () => cholesky(one.plain, options),
          () => cholesky(one.pinned, { ...options, out: hostRing }),
          () => cholesky(one.tensor, { ...options, out: deviceRing }),
        ],
        choice,
      );
      if (when === 'before') abort();
      const judged = judgeFactor(one, call);
      if (when === 'queued') abort();
      // A short call reports no progress.
      const timer = when === 'running' ? setTimeout(abort, 2) : undefined;
      try {
        await judged;
      } catch (error) {
        if (error === reason) return 'aborted';
        throw error;
      } finally {
        clearTimeout(timer);
      }
      assert(when !== 'before', 'a call ran although its signal was already aborted');
      return undefined;
    };

  const kinds: Kind[] = [
    ['host', 14, (one) => judgeFactor(one, () => cholesky(one.plain, on(one)))],
    ['host, Ex', 10, (one) => judgeEx(one, () => choleskyEx(one.plain, on(one)))],
    ['host, in place', 4, inPlace],
    ['host, Sync', 3, (one) => judgeEx(one, () => choleskyExSync(one.plain, on(one)))],
    ['auto', 4, (one) => judgeEx(one, () => choleskyEx(one.plain, one.settings)), cases.auto],
    ['pinned', 8, (one) => judgeEx(one, () => choleskyEx(one.pinned, on(one)))],
    [
      'sharded',
      8,
      (one) =>
        judgeEx(one, () => choleskyEx(one.plain, { ...one.settings, device: [device, device] })),
    ],
    [
      'host ring',
      10,
      (one) => judgeFactor(one, () => cholesky(one.pinned, { ...on(one), out: hostRing })),
    ],
    [
      'device ring',
      8,
      (one) => judgeFactor(one, () => cholesky(one.tensor, { ...on(one), out: deviceRing })),
    ],
    ['tensor', 8, (one) => judgeFactor(one, () => cholesky(one.tensor, one.settings))],
    ['tensor, Sync', 3, (one) => judgeFactor(one, () => choleskySync(one.tensor, one.settings))],
    ['upload, method', 8, uploaded],
    ['bad arguments', 4, badArguments],
    ['abort before', 3, aborted('before')],
    ['abort queued', 5, aborted('queued')],
    ['abort running', 0.2, aborted('running'), cases.large],
  ];
  const totalWeight = kinds.reduce((sum, [, weight]) => sum + weight, 0);

  return {
    opening: kinds.flatMap(([kind, , run, own = cases.large]) =>
      own.map((one, i) => ({ kind, caseName: one.name, run: () => run(one, i / own.length) })),
    ),
    draw(uniform) {
      let rest = uniform() * totalWeight;
      const [kind, , run, own] = kinds.find(([, weight]) => (rest -= weight) < 0) ?? kinds[0];
      const one = pick(own ?? (uniform() < LARGE_SHARE ? cases.large : cases.small), uniform());
      const choice = uniform();
      return { kind, caseName: one.name, run: () => run(one, choice) };
    },
    requireIdle() {
      assert.equal(hostRing.available, RING_SLOTS, 'the host ring lost a slot');
      assert.equal(deviceRing.available, RING_SLOTS, 'the device ring lost a slot');
    },
  };
}
