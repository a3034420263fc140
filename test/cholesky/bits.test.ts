// The same input gives the same bits: on a second call, in dirty memory, at any alignment, and while
// something else competes for the GPU.
import { fork, spawn } from 'node:child_process';
import { type EventEmitter, once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';

import { expect } from 'vitest';

import type { Tensor } from '../../lib/index.js';
import { bytesOf, countOf } from '../support/elements.js';
import { contractFamilies } from '../support/families.js';
import { describeCholesky, type Lab, routesFor, twoModes } from '../support/lab.js';
import { parseVariant, takes, variantsFor } from '../support/variants.js';

const families = {
  graded: contractFamilies.graded,
  'kernel+1e-3': contractFamilies['kernel+1e-3'],
};

const sizes = { cpu: [4, 31, 64, 132], cuda: [2, 4, 6, 16, 31, 32, 64, 128, 200, 259, 512, 1100] };
const repeats = { cpu: 2, cuda: 8 };

const program = (name: string): string =>
  fileURLToPath(new URL(`../support/${name}`, import.meta.url));

function bitsOf(lab: Lab, a: Tensor, upper = false): Promise<string> {
  return lab.tidy(() => lab.rig.fingerprint(lab.factor(a, { upper }).factor));
}

async function verifyRepeats(lab: Lab, a: Tensor, expected: string, count: number): Promise<void> {
  await lab.attempt(a, 'repeated', async () => {
    // All are queued before any is read, so they also run back to back.
    const factors = Array.from({ length: count }, () => lab.factor(a).factor);
    const bits = await Promise.all(factors.map((factor) => lab.rig.fingerprint(factor)));
    const changed = bits.filter((one) => one !== expected).length;
    return changed > 0 ? [`${changed} of ${count} calls gave other bits`] : [];
  });
}

/** Leaves NaN in freed blocks of many sizes, and in whatever workspace this shape uses. */
async function poisonMemory(lab: Lab, shape: readonly number[]): Promise<void> {
  await lab.tidy(async () => {
    for (let count = 64; count < 16 * countOf(shape); count *= 2) {
      await lab.rig.fill(lab.empty([count]), NaN);
    }
    const a = lab.empty(shape);
    await lab.rig.fill(a, NaN);
    await lab.factor(a).info.read();
  });
}

async function factorInFreshProcess(lab: Lab, a: Tensor): Promise<Buffer> {
  const { id: device, dtype, precision } = lab.setting;
  const request = {
    shape: a.shape,
    dtype,
    options: { device, precision, route: lab.variant.route },
  };
  const child = spawn(process.execPath, [program('factor-once.js'), JSON.stringify(request)], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  child.stdin.end(await readBytes(a));
  return buffer(child.stdout);
}

async function readBytes(tensor: Tensor): Promise<Buffer> {
  return bytesOf(await tensor.read());
}

const GUARD = 256;

/** A view `offset` elements past an aligned address, and the memory on each side of it. */
async function guardedView(
  lab: Lab,
  shape: readonly number[],
  offset: number,
): Promise<{ view: Tensor; guards: Tensor[] }> {
  const [start, end] = [GUARD + offset, GUARD + offset + countOf(shape)];
  const whole = lab.empty([end + GUARD]);
  await lab.rig.fill(whole, 7);
  return {
    view: lab.own(lab.own(whole.slice(start, end)).reshape(shape)),
    guards: [lab.own(whole.slice(0, start)), lab.own(whole.slice(end, end + GUARD))],
  };
}

async function verifyMisaligned(
  lab: Lab,
  a: Tensor,
  upper: boolean,
  inOffset: number,
  outOffset?: number,
): Promise<void> {
  const detail = `${upper ? 'upper' : 'lower'} offsets ${inOffset} and ${outOffset ?? 'in place'}`;
  await lab.attempt(a, detail, async () => {
    const input = await guardedView(lab, a.shape, inOffset);
    const output = outOffset === undefined ? input : await guardedView(lab, a.shape, outOffset);
    input.view.copyFrom(a);
    lab.factor(input.view, { upper, out: output.view });
    const found: string[] = [];
    if ((await lab.rig.fingerprint(output.view)) !== (await bitsOf(lab, a, upper))) {
      found.push('differs from the aligned result');
    }
    for (const guard of output.guards) {
      if ((await guard.read()).data.some((value) => value !== 7)) found.push('wrote outside `out`');
    }
    return found;
  });
}

describeCholesky('bits', (test, setting) => {
  const { id } = setting;
  for (const variant of variantsFor(setting)) {
    const taken = sizes[id].filter((n) => takes(variant, n));
    test(
      'repeated calls agree',
      async (lab) => {
        for (const n of taken) {
          const { a } = await lab.sample(families, 5, n);
          await verifyRepeats(lab, a, await bitsOf(lab, a), repeats[id]);
        }
      },
      variant,
    );

    test(
      'misaligned views give the aligned result and stay in bounds',
      async (lab) => {
        for (const n of taken) {
          const { a } = await lab.sample(families, 3, n);
          await verifyMisaligned(lab, a, false, 1, 0);
          await verifyMisaligned(lab, a, false, 0, 2);
          await verifyMisaligned(lab, a, true, 2, 3);
          await verifyMisaligned(lab, a, true, 1);
        }
      },
      variant,
    );
  }

  for (const variant of routesFor(setting)) {
    test(
      'memory full of NaN gives the bits of a fresh process',
      async (lab) => {
        const { a } = await lab.sample(
          families,
          3,
          variant.largest ? 37 : id === 'cpu' ? 270 : 600,
        );
        await lab.attempt(a, 'poisoned', async () => {
          await poisonMemory(lab, a.shape);
          const here = await readBytes(lab.factor(a).factor);
          return here.equals(await factorInFreshProcess(lab, a)) ? [] : ['the bits differ'];
        });
      },
      variant,
    );
  }
});

interface Contender {
  events: EventEmitter;
  stop(): void;
  end(): unknown;
}

/** A process takes turns with this one on the GPU; a worker's kernels share its multiprocessors. */
const contenders: Record<string, () => Contender> = {
  process() {
    const child = fork(program('contender.js'), { execArgv: [] });
    child.on(
      'exit',
      (code) => code && child.emit('error', new Error(`The contender exited with ${code}`)),
    );
    return { events: child, stop: () => child.send('stop'), end: () => child.kill() };
  },
  worker() {
    const worker = new Worker(program('contender.js'), { execArgv: [] });
    return {
      events: worker,
      stop: () => worker.postMessage('stop'),
      end: () => worker.terminate(),
    };
  },
};

describeCholesky(
  'contention',
  (test) => {
    for (const [kind, start] of Object.entries(contenders)) {
      test(
        `finishes with the same bits beside another ${kind}`,
        async (lab) => {
          const cases = [];
          for (const [batch, n] of [
            [1, 4096],
            [7, 1000],
            [300, 300],
          ]) {
            const sample = await lab.sample(families, batch, n);
            await lab.verify(sample, twoModes);
            cases.push({ a: sample.a, alone: await bitsOf(lab, sample.a) });
          }
          const contender = start();
          try {
            await once(contender.events, 'message');
            for (const { a, alone } of cases) await verifyRepeats(lab, a, alone, 12);
            contender.stop();
            const sent: unknown[] = await once(contender.events, 'message');
            expect(sent[0], "the contender's failures").toBe(0);
          } finally {
            await contender.end();
          }
        },
        parseVariant('mcta'),
      );
    }
  },
  ['cuda'],
);
