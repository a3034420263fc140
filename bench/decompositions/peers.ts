// The peers of the groups of decompositions, which are asked for one row at a time.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';

import type { Device } from 'batchlin';

import type { FloatArray } from '../../test/support/oracle.js';
import { hostTestkit } from '../../test/support/testkit.js';
import { failed, type Failure } from '../failure.js';
import { owning } from '../owning.js';
import { BALLAST } from '../products/trial.js';
import { pythonCommand } from '../pytorch.js';
import { efforts, fastestOf, type Pass } from '../timing.js';
import { matricesOf } from './measure.js';
import { boundOf } from './ratios.js';
import type { Case } from './shapes.js';

export interface PeerTime {
  microseconds: number;
  /** The fastest way to call it. */
  way: string;
  /** The members that were timed, if the time is scaled from those. */
  scaledFrom?: number;
}

export interface Peer {
  title: string;
  time(one: Case): Promise<PeerTime>;
  close(): void;
}

const ROUTINES = { lu: 'getrf', qr: 'geqrf', solve: 'gesv', inv: 'getri' } as const;

/** For GENERAL_GROUPS on the CPU. */
export function openblasPeer(device: Device): Peer {
  const testkit = hostTestkit();
  const { threads } = device.facts;
  async function time(one: Case): Promise<PeerTime> {
    const { batch, n } = one;
    const routine = ROUTINES[one.op as keyof typeof ROUTINES];
    const input = (await owning((own) => own(matricesOf(one, device)).read())).data as FloatArray;
    const call = { batch, n, routine, input, work: input.slice(), threads, upper: false };
    const way = (spread: boolean): [string, Pass] => [
      `${spread ? 'spread' : 'threaded'} ${routine}`,
      () => testkit.runOpenblas({ ...call, spread }),
    ];
    const ways = batch > 1 ? [way(true), way(false)] : [way(false)];
    const { name, milliseconds } = await fastestOf(ways, efforts.decompositions.cpu);
    return { way: name, microseconds: 1e3 * milliseconds };
  }
  return { title: testkit.openblasVersion(), time, close() {} };
}

const PATIENCE_MILLISECONDS = 120_000;

/** time_peer.py, which answers each line with one. */
class Python {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #lines: AsyncIterator<string>;
  #complaint = 'it ended';
  ended = false;

  constructor(device: Device) {
    const { id, kind, facts } = device;
    const setting = {
      threads: facts.threads,
      effort: efforts.decompositions[kind],
      ballast: BALLAST,
    };
    const [python, script] = pythonCommand('decompositions/time_peer.py');
    this.#child = spawn(python, [script, id, JSON.stringify(setting)]);
    const complain = (text: unknown): void => {
      this.#complaint = String(text).trim().split('\n').at(-1) || this.#complaint;
    };
    this.#child.on('error', complain).stderr.on('data', complain);
    // A write to a process that has ended shows as a missing answer.
    this.#child.stdin.on('error', () => {});
    this.#lines = createInterface(this.#child.stdout)[Symbol.asyncIterator]();
  }

  async ask<Answer extends object>(question: object): Promise<Answer> {
    const timer = setTimeout(() => this.#child.kill(), PATIENCE_MILLISECONDS);
    this.#child.stdin.write(`${JSON.stringify(question)}\n`);
    // The libraries print warnings of their own.
    let line = await this.#lines.next();
    while (!line.done && !line.value.startsWith('{')) line = await this.#lines.next();
    clearTimeout(timer);
    this.ended = line.done === true;
    if (line.done) throw new Error(`${this.#child.spawnfile}: ${this.#complaint}`);
    const answer = JSON.parse(line.value) as Answer | Failure;
    if (failed(answer)) throw new Error(answer.failure);
    return answer;
  }

  close(): void {
    this.#child.stdin.end();
  }
}

/** cuSOLVER, cuBLAS and PyTorch on a GPU, and NumPy on the CPU. A crash costs only its own row. */
export async function pythonPeer(device: Device): Promise<Peer> {
  let python = new Python(device);
  const { title } = await python.ask<{ title: string }>({});
  return {
    title,
    time(one) {
      if (python.ended) python = new Python(device);
      return python.ask<PeerTime>({ ...one, bound: boundOf(one) });
    },
    close: () => python.close(),
  };
}
