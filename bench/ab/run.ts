// `--ab`: times the calls that a switch concerns, with each of two values, and compares the results.
import {
  config,
  configure,
  type Device,
  type HostArray,
  openDevice,
  type Switches,
} from 'batchlin';

import { messageOf } from '../failure.js';
import { owning } from '../owning.js';
import { figure, type Print } from '../report.js';
import { byTheClock, efforts, medianOf } from '../timing.js';
import { isGpu } from '../workload.js';
import { CONTESTS } from './contests.js';
import type { Workload } from './workloads.js';

interface Way {
  route: string;
  microseconds: number;
}

type Row = { name: string } & ({ ways: Way[]; difference: number } | { failure: string });

const CPU_CUT = 8;
const WIDTHS = [34, 18, 18, 11, 11, 8];

/** NaN if any element is. */
function differenceOf({ data: a }: HostArray, { data: b }: HostArray): number {
  let [difference, largest] = [0, 0];
  for (let at = 0; at < a.length; at++) {
    difference = Math.max(difference, Math.abs(a[at] - b[at]));
    largest = Math.max(largest, Math.abs(a[at]));
  }
  return difference / largest;
}

/** Prepared anew each way, as uploads and captures heed the switches too. */
function runOneWay(workload: Workload, device: Device): Promise<[Way, HostArray]> {
  return owning(async (own) => {
    const prepared = await workload.prepare(device, own);
    const pass = byTheClock(() => prepared.run());
    const microseconds = 1e3 * (await medianOf(pass, efforts.host));
    return [{ route: await prepared.route(), microseconds }, await prepared.result()];
  });
}

async function measure(name: keyof Switches, workload: Workload, device: Device): Promise<Row> {
  const outcomes: [Way, HostArray][] = [];
  const { values } = CONTESTS[name];
  // The first round only warms up, or the way that comes second would gain by it.
  for (const value of [...values, ...values]) {
    configure({ [name]: value });
    outcomes.push(await runOneWay(workload, device));
  }
  const [[a, first], [b, second]] = outcomes.slice(-2);
  const difference = differenceOf(first, second);
  if (difference <= workload.tolerance) return { name: workload.name, ways: [a, b], difference };
  throw new Error(`the results differ by ${difference}, past ${workload.tolerance}`);
}

function line(cells: string[]): string {
  return cells.map((cell, at) => cell.padEnd(WIDTHS.at(at) ?? 0)).join(' ');
}

function format(row: Row): string {
  if ('failure' in row) return line([row.name, `FAILED: ${row.failure}`]);
  const [first, second] = row.ways.map(({ microseconds }) => microseconds);
  const figures = [figure(first), figure(second), `${figure(second / first)}×`];
  const routes = row.ways.map(({ route }) => route);
  return line([row.name, ...routes, ...figures, row.difference.toExponential(1)]);
}

export async function runAb(name: keyof Switches, given: Device, print: Print): Promise<object> {
  if (config()[name].source === 'environment') {
    throw new Error(`--ab cannot change ${name} while the environment sets it`);
  }
  const contest = CONTESTS[name];
  const device = contest.onCpu ? await openDevice('cpu') : given;
  const [a, b] = contest.values.map(String);
  print(`\n${name} on ${device.id}: A is ${a}, B is ${b}`);
  print(line(['', 'route A', 'route B', 'µs A', 'µs B', 'B / A', 'difference']));
  const rows: Row[] = [];
  for (const workload of contest.workloads(isGpu(device) ? 1 : CPU_CUT)) {
    const row = await measure(name, workload, device).catch((error: unknown) => {
      process.exitCode = 1;
      return { name: workload.name, failure: messageOf(error) };
    });
    print(format(row));
    rows.push(row);
  }
  configure({ [name]: undefined });
  return { switch: name, values: contest.values, rows };
}
