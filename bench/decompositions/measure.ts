// Times one row of a group of decompositions in batchlin, and checks its results.
import { type Device, explain, type Tensor } from 'batchlin';

import { messageOf } from '../failure.js';
import { type Own, owning } from '../owning.js';
import { timeCold } from '../products/trial.js';
import { figure } from '../report.js';
import { efforts } from '../timing.js';
import { type Judge, judges, type Parts, worstRatio } from './ratios.js';
import type { Case, Group } from './shapes.js';

/** A route is checked by the call that it is given to. */
type Call = (a: Tensor, b: Tensor, options: { route?: never }) => object;

const CALLS: Record<Group, [Call, Judge]> = {
  lu: [(a, _, options) => a.lu(options), judges.lu],
  qr: [(a, _, options) => a.qr({ ...options, mode: 'r' }), judges.r],
  solve: [(a, b, options) => a.solveEx(b, options), judges.solve],
  inv: [(a, _, options) => a.invEx(options), judges.inv],
  eigh: [(a, _, options) => a.eigh(options), judges.eigh],
  svd: [(a, _, options) => a.svd(options), judges.svd],
  lstsq: [(a, b, options) => a.lstsq(b, options), judges.lstsq],
};

const WITH_Q: [Call, Judge] = [(a, _, options) => a.qr(options), judges.qr];

export interface Measured {
  microseconds: number;
  /** Of the worst member: see ratios.ts. */
  testRatio: number;
  route: string;
  /** For qr: the time with Q, over that without. */
  withQ?: number;
}

/** Normal matrices, which are made symmetric for eigh. */
export function matricesOf({ op, batch, m, n, dtype }: Case, device: Device): Tensor {
  return device.scope(() => {
    const a = device.randn([batch, m, n], { dtype, seed: 1 });
    return op === 'eigh' ? a.add(a.transpose()) : a;
  });
}

async function routeOf(one: Case, device: Device, route?: string): Promise<string> {
  const { op, batch, m, n, dtype } = one;
  const options = { shape: [batch, m, n], dtype, device, route, ...(op === 'qr' && { mode: 'r' }) };
  return (await explain(op as never, options as never)).route;
}

export function measure(one: Case, device: Device, route?: string): Promise<Measured> {
  async function run(own: Own): Promise<Measured> {
    const a = own(matricesOf(one, device));
    const b = own(device.randn([one.batch, one.m, 1], { dtype: one.dtype, seed: 2 }));

    async function trial([call, judge]: [Call, Judge]): Promise<[time: number, ratio: number]> {
      let results: Parts = {};
      const drop = (): void => Object.values(results).forEach((result) => result.dispose());
      const pass = (): void => {
        drop();
        results = call(a, b, { route: route as never }) as Parts;
      };
      try {
        const microseconds = await timeCold(device, pass, efforts.decompositions[device.kind]);
        const ratio = await worstRatio(one, judge, { a, b, ...results }).catch((cause: unknown) => {
          throw new Error(`${messageOf(cause)} (after ${figure(microseconds)} µs)`, { cause });
        });
        return [microseconds, ratio];
      } finally {
        drop();
      }
    }

    const [microseconds, testRatio] = await trial(CALLS[one.op]);
    const measured = { microseconds, testRatio, route: await routeOf(one, device, route) };
    if (one.op !== 'qr' || one.set === 'tall' || device.kind === 'cpu') return measured;
    const [time, ratio] = await trial(WITH_Q);
    return { ...measured, testRatio: Math.max(testRatio, ratio), withQ: time / microseconds };
  }
  return owning(run);
}
