// Measures the rows of one case: batchlin at each precision, against what its group calls for.
import { setTimeout as sleep } from 'node:timers/promises';

import { explain } from 'batchlin';

import { messageOf } from './failure.js';
import { type Peer, timeCopy } from './peers.js';
import type { PeerTime, Row } from './report.js';
import type { Case, Shape } from './shapes.js';
import { efforts } from './timing.js';
import {
  isGpu,
  type Measurement,
  type Method,
  optionsOf,
  type Setup,
  Workload,
} from './workload.js';

/** OpenBLAS's threads spin for a while after a call, and would take cores from the next row. */
const SPIN_MILLISECONDS = 200;

export async function routeOf(
  { device, dtype }: Setup,
  { batch, n }: Shape,
  method: Method,
): Promise<string> {
  const options = { ...optionsOf(method), shape: [batch, n, n], dtype, device };
  return (await explain('cholesky', options)).route;
}

function measure(workload: Workload, method: Method): Promise<Measurement> {
  return workload.measure(method, isGpu(workload.setup.device) ? efforts.cuda : efforts.cpu);
}

async function ownRow(one: Case, workload: Workload, method: Method): Promise<Row> {
  const { setup, bytes } = workload;
  const row: Row = { ...one, precision: method.precision, route: '-', peers: [] };
  try {
    row.route = await routeOf(setup, one, method);
    const { milliseconds, rho } = await measure(workload, method);
    row.figures = {
      microseconds: 1e3 * milliseconds,
      teraflops: (one.batch * one.n ** 3) / 3 / milliseconds / 1e9,
      gigabytesPerSecond: (2 * bytes) / milliseconds / 1e6,
      rho,
    };
    if (one.group === 'tiny') row.figures.copyShare = (await timeCopy(workload)) / milliseconds;
    if (one.group === 'edge') {
      const below = { batch: one.batch, n: one.n - 1 };
      const base = await Workload.with(setup, below, (smaller) => measure(smaller, method));
      row.figures.edgeCost = milliseconds / base.milliseconds;
    }
    return row;
  } catch (error) {
    return { ...row, figures: undefined, failure: messageOf(error) };
  }
}

export function comparesWithPeers({ group }: Case): boolean {
  return group !== 'tiny' && group !== 'edge';
}

async function peerTimes(workload: Workload, peers: Peer[]): Promise<PeerTime[]> {
  const times: PeerTime[] = [];
  for (const peer of peers) {
    try {
      const fastest = await peer.time(workload);
      if (!fastest) continue;
      times.push({
        name: peer.name,
        variant: fastest.name,
        microseconds: 1e3 * fastest.milliseconds,
      });
    } catch (error) {
      console.error(`${peer.name} gave no time: ${messageOf(error)}`);
    }
  }
  if (peers.length > 0 && !isGpu(workload.setup.device)) await sleep(SPIN_MILLISECONDS);
  return times;
}

export async function compare(
  setup: Setup,
  one: Case,
  methods: Method[],
  peers: Peer[],
): Promise<Row[]> {
  const run = async (workload: Workload): Promise<Row[]> => {
    const rows: Row[] = [];
    for (const method of methods) {
      rows.push(await ownRow(one, workload, { ...method, upper: one.upper }));
    }
    const times = await peerTimes(workload, comparesWithPeers(one) ? peers : []);
    const main = times.find(({ name }) => name === peers[0].name);
    for (const row of rows) {
      row.peers = times;
      if (main && row.figures) row.figures.speedUp = main.microseconds / row.figures.microseconds;
    }
    return rows;
  };
  const { batch, n, dtype = setup.dtype } = one;
  return Workload.with({ ...setup, dtype }, { batch, n }, run).catch((error: unknown) =>
    methods.map(({ precision }) => ({
      ...one,
      precision,
      route: '-',
      peers: [],
      failure: messageOf(error),
    })),
  );
}
