// Runs the groups of decompositions. Each row is timed in batchlin and then in its peer.
import { setTimeout } from 'node:timers/promises';

import type { Context } from '../context.js';
import { type Failure, messageOf, survivors } from '../failure.js';
import type { Options } from '../options.js';
import { figure, geometricMean, type Print } from '../report.js';
import { peerCells, Table } from '../table.js';
import { measure, type Measured } from './measure.js';
import { openblasPeer, type Peer, type PeerTime, pythonPeer } from './peers.js';
import { type Case, casesOf, GENERAL_GROUPS, type Group, labelOf } from './shapes.js';

interface Figures extends Measured {
  peer?: PeerTime;
  peerFailure?: string;
  speedUp?: number;
}

type Row = Case & (Figures | Failure);

/** Either side's threads spin for a while after their work. */
const CPU_REST_MILLISECONDS = 30;

async function compare(
  one: Case,
  { device }: Context,
  peer?: Peer,
  route?: string,
): Promise<Figures> {
  const measured = await measure(one, device, route);
  if (!peer) return measured;
  const rest = device.kind === 'cpu' ? CPU_REST_MILLISECONDS : 0;
  await setTimeout(rest);
  try {
    const time = await peer.time(one);
    return { ...measured, peer: time, speedUp: time.microseconds / measured.microseconds };
  } catch (error) {
    return { ...measured, peerFailure: messageOf(error) };
  } finally {
    await setTimeout(rest);
  }
}

function cells({ microseconds, peer, peerFailure, speedUp, ...rest }: Figures): string[] {
  const part = peer?.scaledFrom ? `, scaled from ${peer.scaledFrom}` : '';
  return [
    figure(microseconds),
    ...peerCells(peer?.microseconds, speedUp),
    rest.withQ ? `${figure(rest.withQ)}×` : '',
    figure(rest.testRatio),
    rest.route,
    peerFailure ? `the peer failed: ${peerFailure}` : (peer?.way ?? '') + part,
  ];
}

const METRICS = [
  { key: 'speedUp', what: 'speed over the peer', worstOf: Math.min },
  { key: 'withQ', what: 'time with Q over that without', worstOf: Math.max },
] as const;

/** Prints and gives the figures of rows that have one type and set. */
function summarise(print: Print, rows: Row[]): object[] {
  const [{ op, dtype, set }] = rows;
  const [good, caveat] = survivors(rows);
  return METRICS.flatMap(({ key, what, worstOf }) => {
    const values = good.flatMap((row) => row[key] ?? []);
    if (values.length === 0) return [];
    const [mean, worst] = [geometricMean(values), worstOf(...values)];
    const worstCase = labelOf(good.find((row) => row[key] === worst) as Case);
    const alone = good.length - values.length;
    print(
      `${op}, ${dtype}, ${values.length} ${set}, ${what}: ` +
        `geometric mean ${figure(mean)}×, worst ${figure(worst)}× at ${worstCase}${caveat}` +
        (alone > 0 ? `, leaving out ${alone} with no peer's time` : ''),
    );
    return { metric: key, dtype, set, count: values.length, geometricMean: mean, worst, worstCase };
  });
}

async function runGroup(
  cases: Case[],
  context: Context,
  peer?: Peer,
  route?: string,
): Promise<object> {
  const [{ op }] = cases;
  const { print } = context;
  print(`\n${op}${op === 'qr' ? " with mode 'r'" : ''}${peer ? `, against ${peer.title}` : ''}`);
  const table = new Table(print, [
    ['batch x order', -24],
    ['type', -7],
    ['µs', 9],
    ['peer µs', 9],
    ['ratio', 7],
    [op === 'qr' ? 'with Q' : '', 6],
    ['error', 6],
    ['route', -12],
    [peer ? "the peer's way" : '', -1],
  ]);
  const rows: Row[] = [];
  for (const one of cases) {
    const names = [labelOf(one), one.dtype];
    rows.push(await table.row(one, names, () => compare(one, context, peer, route), cells));
  }
  const keyOf = ({ dtype, set }: Case): string => `${dtype} ${set}`;
  const summaries = [...new Set(rows.map(keyOf))].flatMap((key) =>
    summarise(
      print,
      rows.filter((row) => keyOf(row) === key),
    ),
  );
  return { peer: peer?.title, rows, summaries };
}

export async function runDecompositionGroups(
  names: Group[],
  context: Context,
  { seed, scale, dtype, only, route, shapes }: Options,
): Promise<object> {
  const { device, peers, print } = context;
  const wanted = (one: Case): boolean =>
    one.dtype === (dtype ?? one.dtype) && (only?.test(labelOf(one)) ?? true);
  const groups = names
    .map((name) => casesOf(name, { seed, scale, kind: device.kind }, shapes).filter(wanted))
    .filter((cases) => cases.length > 0);
  if (groups.length === 0) throw new Error('The options leave no case to run');

  const opened = new Map<unknown, Peer | undefined>();
  async function peerOf(op: Group): Promise<Peer | undefined> {
    const lapack = device.kind === 'cpu' && GENERAL_GROUPS.some((name) => name === op);
    const open = lapack ? openblasPeer : pythonPeer;
    if (!peers || opened.has(open)) return opened.get(open);
    try {
      opened.set(open, await open(device));
    } catch (error) {
      opened.set(open, undefined);
      const remedy = lapack
        ? 'BATCHLIN_OPENBLAS to OpenBLAS'
        : 'BATCHLIN_PYTHON to a Python with its packages';
      print(`No peer: set ${remedy}. (${messageOf(error)})`);
    }
    return opened.get(open);
  }

  const results: Record<string, object> = {};
  try {
    for (const cases of groups) {
      const [{ op }] = cases;
      for (const forced of route?.split(',') ?? [undefined]) {
        const key = forced ? `${op} ${forced}` : op;
        results[key] = await runGroup(cases, context, await peerOf(op), forced);
      }
    }
  } finally {
    for (const peer of opened.values()) peer?.close();
  }
  return results;
}
