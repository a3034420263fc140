// `batchlin doctor`: what was loaded, what was passed over and why, and whether it computes.
import { readFile } from 'node:fs/promises';
import { listDevices, openDevice } from '../devices.js';
import type { DeviceFacts } from '../plan/types.js';
import { addon } from '../runtime/addon.js';
import { binaryPath, version } from '../runtime/package.js';
import { config, SWITCH_NAMES, variablesOf, type Config } from '../switches.js';
import { selfTest, type Verdict } from './self-test.js';
import { messageOf } from './streams.js';

export interface Report {
  /** There are no `problems`, and no self-test failed. Having no GPU is not a fault. */
  ok: boolean;
  version: string;
  node: string;
  platform: string;
  /** The path of the addon that was loaded. */
  binary: string | null;
  /** The NVIDIA driver's version. */
  driver: string | null;
  devices: DeviceFacts[];
  /** Why no card is listed, if none is. */
  whyNoGpu: string | null;
  switches: Config | null;
  selfTests: Verdict[];
  /** What kept a part of the report from being made. */
  problems: string[];
}

function loadedBinary(): string {
  addon();
  return binaryPath();
}

/** From the kernel module; or, as a container may hide that, from the library that CUDA has loaded. */
async function driverVersion(): Promise<string | null> {
  const find = async (path: string, pattern: RegExp): Promise<string | undefined> =>
    pattern.exec(await readFile(path, 'utf8').catch(() => ''))?.[1];
  return (
    (await find('/proc/driver/nvidia/version', /^NVRM .*?\s(\d+(\.\d+)+)\s/)) ??
    (await find('/proc/self/maps', /\/libcuda\.so\.(\d+(\.\d+)+)/)) ??
    null
  );
}

/** Never rejects: each part that can be had is reported, whatever became of the others. */
export async function examine(): Promise<Report> {
  const problems: string[] = [];
  async function attempt<T>(part: () => T | Promise<T>): Promise<T | null> {
    try {
      return await part();
    } catch (error) {
      problems.push(messageOf(error));
      return null;
    }
  }
  const switches = await attempt(config);
  const binary = await attempt(loadedBinary);
  const devices = problems.length > 0 ? [] : ((await attempt(listDevices)) ?? []);
  const whyNoGpu =
    devices.length === 1 ? await openDevice('cuda').then(() => null, messageOf) : null;
  const selfTests: Verdict[] = [];
  for (const { id } of devices.filter(({ unusable }) => !unusable)) {
    await attempt(async () => selfTests.push(...(await selfTest(await openDevice(id)))));
  }
  return {
    ok: problems.length === 0 && selfTests.every(({ status }) => status !== 'failed'),
    version: version(),
    node: process.versions.node,
    platform: `${process.platform}-${process.arch}`,
    binary,
    driver: await driverVersion(),
    devices,
    whyNoGpu,
    switches,
    selfTests,
    problems,
  };
}

function describeDevice(facts: DeviceFacts): string {
  const common = `${facts.name}, ${(facts.totalMemory / 2 ** 30).toFixed(1)} GiB`;
  if (facts.kind === 'cpu') return `${common}, ${facts.threads} threads, ${facts.simd}`;
  const card = `${common}, compute capability ${(facts.computeCapability / 10).toFixed(1)}`;
  if (facts.unusable) return `${card}\nPassed over: ${facts.unusable}`;
  const without = `${facts.cublasLtFault || 'not found'}: our own kernels run, and float8 runs as float16`;
  const limit = facts.timeLimit ? ', with a time limit on kernels' : '';
  const rate = `float64 at 1/${facts.float64Slowdown} of float32's rate${limit}`;
  return `${card}\n${rate}\ncuBLASLt: ${facts.cublasLt ? 'found' : without}`;
}

function describeSwitches(switches: Config): string {
  const lines = SWITCH_NAMES.map((name) => {
    const { value, source } = switches[name];
    return `${variablesOf(name)[0]}=${value}${source === 'default' ? '' : ` (${source})`}`;
  });
  return lines.join('\n');
}

/** A line for the routes that each operation passed, and one for each test that did not pass. */
function describeVerdicts(verdicts: Verdict[]): string {
  const passed = new Map<string, string[]>();
  const others: string[] = [];
  for (const { device, op, route, dtype, status, detail } of verdicts) {
    const name = `${device} ${op}`;
    const test = `${route}/${dtype.replace('float', '')}`;
    if (status === 'passed') passed.set(name, [...(passed.get(name) ?? []), test]);
    else others.push(`${name} ${status === 'failed' ? 'FAILED' : status}: ${test}: ${detail}`);
  }
  const lines = [...passed].map(([name, routes]) => `${name} passed: ${routes.join(', ')}`);
  return [...lines, ...others].join('\n');
}

const LABEL_WIDTH = 11;

export function formatReport(report: Report): string {
  const rows: [label: string, text: string | null][] = [
    ['batchlin', `${report.version} on Node.js ${report.node}, ${report.platform}`],
    ['Binary', report.binary ?? 'not loaded'],
    ['Driver', report.driver ?? 'none found'],
    ...report.devices.map((facts): [string, string] => [facts.id, describeDevice(facts)]),
    ['No GPU', report.whyNoGpu],
    ['Switches', report.switches && describeSwitches(report.switches)],
    ['Self-test', describeVerdicts(report.selfTests)],
    ['Problems', report.problems.join('\n')],
    ['Verdict', report.ok ? 'ok' : 'FAILED'],
  ];
  const indent = `\n${' '.repeat(LABEL_WIDTH)}`;
  return rows
    .map(([label, text]) =>
      text ? `${label.padEnd(LABEL_WIDTH)}${text.replaceAll('\n', indent)}\n` : '',
    )
    .join('');
}
