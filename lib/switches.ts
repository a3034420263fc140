// The run-time switches: their one table, and their values from configure() and the environment.
import { describe, invalid } from './errors.js';
import { checkOptions } from './options.js';

/** A type of value. */
interface Kind<T> {
  /** Completes "Expected x to be …". */
  readonly expected: string;
  accepts(value: unknown): value is T;
  /** What a variable's text stands for, which `accepts` then judges. */
  parse(text: string): unknown;
}

interface Switch<T> {
  readonly kind: Kind<T>;
  readonly default: T;
  /** Markdown, for docs/switches.md. */
  readonly meaning: string;
}

export const DEVICE_ID = /^(auto|cpu|cuda|cuda:(0|[1-9]\d{0,3}))$/;

const WORDS = new Map([
  ...['1', 'true', 'on'].map((word) => [word, true] as const),
  ...['0', 'false', 'off'].map((word) => [word, false] as const),
]);
const UNITS = new Map([
  ['KiB', 2 ** 10],
  ['MiB', 2 ** 20],
  ['GiB', 2 ** 30],
]);
const MOST_THREADS = 9999;
/** Node's timers go no further. */
const MOST_MILLISECONDS = 2 ** 31 - 1;

function isBetween(value: unknown, least: number, most: number): value is number {
  return typeof value === 'number' && Number.isInteger(value) && value >= least && value <= most;
}

const parseInteger = (text: string): unknown => (/^\d+$/.test(text) ? Number(text) : text);

const FLAG: Kind<boolean> = {
  expected: 'true or false',
  accepts: (value) => typeof value === 'boolean',
  parse: (text) => WORDS.get(text.toLowerCase()),
};

const DEVICE: Kind<string> = {
  expected: "'auto', 'cpu', 'cuda' or 'cuda:N'",
  accepts: (value): value is string => typeof value === 'string' && DEVICE_ID.test(value),
  parse: (text) => text,
};

const THREADS: Kind<number | 'auto'> = {
  expected: `an integer from 1 to ${MOST_THREADS}, or 'auto'`,
  accepts: (value) => value === 'auto' || isBetween(value, 1, MOST_THREADS),
  parse: parseInteger,
};

const BYTES: Kind<number> = {
  expected: 'a whole number of bytes, or 0 for no limit',
  accepts: (value) => isBetween(value, 0, Number.MAX_SAFE_INTEGER),
  parse(text) {
    const [, count, unit] = /^(\d+)([KMG]iB)?$/.exec(text) ?? [];
    return Number(count) * (UNITS.get(unit) ?? 1);
  },
};

const MILLISECONDS: Kind<number> = {
  expected: `an integer from 1 to ${MOST_MILLISECONDS}, or 0 for no limit`,
  accepts: (value) => isBetween(value, 0, MOST_MILLISECONDS),
  parse: parseInteger,
};

function declare<T>(kind: Kind<T>, value: NoInfer<T>, meaning: string): Switch<T> {
  return { kind, default: value, meaning };
}

export const SWITCHES = {
  device: declare(
    DEVICE,
    'auto',
    "What `'auto'` and an absent `device` option mean. If that card cannot be opened, the CPU " +
      'takes the work.',
  ),
  threads: declare(
    THREADS,
    'auto',
    "The threads of the CPU back end. `'auto'` is every core that the process may use.",
  ),
  memoryLimit: declare(
    BYTES,
    0,
    'The most that each device may hold in tensors, weights, workspace and cache. Past it, work ' +
      'fails with `ERR_OUT_OF_MEMORY`.',
  ),
  timeoutMs: declare(
    MILLISECONDS,
    0,
    'A call that has not ended after this time is stopped, and fails with `ERR_TIMEOUT`.',
  ),
  tensorCores: declare(
    FLAG,
    true,
    'Off, only the products within `eigh`, `svd`, `lstsq` and `pinv` use tensor cores. Cholesky ' +
      "factors by tiles in ordinary arithmetic; solves avoid `'tiled'` and `'refined'`, and " +
      "`matmul` avoids `'tensor'`; products with quantised weights take `'naive'`.",
  ),
  cooperative: declare(
    FLAG,
    true,
    "Off, Cholesky avoids `'mcta'`, thread blocks share no panel of LU, and products with " +
      "quantised weights avoid `'gemv'`.",
  ),
  cublasLt: declare(FLAG, true, 'Off, calls run as if cuBLASLt were not installed.'),
  fusion: declare(
    FLAG,
    true,
    "Off, `solveSpd` avoids `'fused'`, `solve`, `inv` and the determinants store their factors, " +
      'and the gate and up products of a feed-forward layer are separate launches.',
  ),
  graphs: declare(FLAG, true, 'A graph captured while it is off submits its tasks one by one.'),
  log: declare(FLAG, false, "Prints each call's device, route and reason to standard error."),
};

export type SwitchName = keyof typeof SWITCHES;

export type Switches = { readonly [Name in SwitchName]: (typeof SWITCHES)[Name]['default'] };

export type SwitchSource = 'default' | 'configure' | 'environment';

export type Config = {
  [Name in SwitchName]: { value: Switches[Name]; source: SwitchSource };
};

export const SWITCH_NAMES = Object.keys(SWITCHES) as SwitchName[];

function mapSwitches<T>(make: (name: SwitchName) => unknown): T {
  return Object.fromEntries(SWITCH_NAMES.map((name) => [name, make(name)])) as T;
}

export const DEFAULT_SWITCHES = Object.freeze(
  mapSwitches<Switches>((name) => SWITCHES[name].default),
);

let configured: Partial<Switches> = {};
let current: Switches | undefined;
const listeners: ((now: Switches, before: Switches) => void)[] = [];

/** BATCHLIN_TENSOR_CORES, and then BATCHLIN_TENSORCORES. */
export function variablesOf(name: SwitchName): string[] {
  return [name.replace(/[A-Z]/g, '_$&'), name].map((form) => `BATCHLIN_${form.toUpperCase()}`);
}

/** An empty variable counts as unset. */
function fromEnvironment(name: SwitchName): unknown {
  const { kind } = SWITCHES[name];
  const values = variablesOf(name).map((variable) => {
    const text = process.env[variable];
    if (!text) return undefined;
    const value = kind.parse(text);
    if (kind.accepts(value)) return value;
    throw invalid('ERR_OPTION', variable, kind.expected, describe(text));
  });
  return values.find((value) => value !== undefined);
}

/** Puts `wanted` and today's environment into effect, or throws and changes nothing. */
function adopt(wanted: Partial<Switches>): Config {
  const settled = mapSwitches<Config>((name) => {
    const value = fromEnvironment(name);
    if (value !== undefined) return { value, source: 'environment' };
    if (wanted[name] !== undefined) return { value: wanted[name], source: 'configure' };
    return { value: SWITCHES[name].default, source: 'default' };
  });
  const before = current ?? DEFAULT_SWITCHES;
  configured = wanted;
  current = Object.freeze(mapSwitches<Switches>((name) => settled[name].value));
  for (const listener of listeners) listener(current, before);
  return settled;
}

/** The values in effect. Reading the environment is too slow for every call, so they are kept. */
export function switches(): Switches {
  if (!current) adopt(configured);
  return current as Switches;
}

/** For the switches that act on open devices. `listener` must not throw. */
export function onSwitches(listener: (now: Switches, before: Switches) => void): void {
  listeners.push(listener);
}

/**
 * Sets switches for the calls that follow; `undefined` restores a default. The environment
 * overrides them. If it throws, nothing has changed.
 */
export function configure(changes: Partial<Switches>): void {
  const given = { ...checkOptions(changes ?? null, SWITCH_NAMES, 'configure') };
  for (const name of SWITCH_NAMES) {
    const { kind } = SWITCHES[name];
    const value = given[name];
    if (value === undefined || kind.accepts(value)) continue;
    throw invalid('ERR_OPTION', name, kind.expected, describe(value));
  }
  adopt({ ...configured, ...given });
}

/** Each switch's value, and where it came from. */
export function config(): Config {
  return adopt(configured);
}
