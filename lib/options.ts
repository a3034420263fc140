// Checks that the options of all calls share.
import { BatchlinError, describe, invalid } from './errors.js';

export type RawOptions = Readonly<Record<string, unknown>>;

const NONE: RawOptions = Object.freeze({});

/** `value` as an object that sets no option outside `known`. */
export function checkOptions(value: unknown, known: readonly string[], call: string): RawOptions {
  if (value === undefined) return NONE;
  if (typeof value !== 'object' || !value || Array.isArray(value) || ArrayBuffer.isView(value)) {
    throw invalid('ERR_OPTION', `the options of ${call}`, 'an object', describe(value));
  }
  for (const name in value) {
    if (known.includes(name)) continue;
    const message = `Unknown option '${name}' for ${call}, which takes: ${known.join(', ')}.`;
    throw new BatchlinError('ERR_OPTION', message);
  }
  return value as RawOptions;
}

/** A boolean that is false by default. */
export function checkFlag(value: unknown, name: string): boolean {
  if (value === undefined || typeof value === 'boolean') return value === true;
  throw invalid('ERR_OPTION', name, 'true or false', describe(value));
}

export function checkNumber(value: unknown, name: string): number | undefined {
  if (value === undefined || typeof value === 'number') return value;
  throw invalid('ERR_OPTION', name, 'a number', describe(value));
}

export function checkAmount(value: unknown, name: string): number | undefined {
  if (value === undefined) return value;
  if (typeof value === 'number' && value >= 0 && value < Infinity) return value;
  throw invalid('ERR_OPTION', name, 'a finite number that is not negative', describe(value));
}

export function checkCount(value: unknown, most: number, name: string): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= most)
    return value;
  throw invalid('ERR_OPTION', name, `an integer from 1 to ${most}`, describe(value));
}

export function checkChoice<T>(value: unknown, choices: readonly T[], name: string): T | undefined {
  if (value === undefined || choices.includes(value as T)) return value as T | undefined;
  const listed = choices.map(describe).join(', ');
  throw invalid(
    'ERR_OPTION',
    name,
    choices.length > 1 ? `one of ${listed}` : listed,
    describe(value),
  );
}

export function checkFunction(value: unknown, name: string): void {
  if (typeof value !== 'function') throw invalid('ERR_OPTION', name, 'a function', describe(value));
}

/** An object that is of no class, in any realm. */
export function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

type Method = (this: unknown, ...args: unknown[]) => unknown;

/**
 * Makes the public methods of a class refuse arguments past those that they declare, which they
 * would otherwise ignore. The `awaited` ones reject instead of throwing.
 */
export function refuseExtraArguments(
  prototype: object,
  owner: string,
  { awaited, internal }: { awaited: string[]; internal: string[] },
): void {
  // JSON.stringify passes a key, and dispose() may serve as a listener.
  const spared = ['constructor', 'toJSON', 'dispose', ...internal];
  for (const [name, property] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
    const method = property.value as Method | undefined;
    if (!method || spared.includes(name)) continue;
    const most = method.length;
    const guarded: Method = function (...args) {
      if (args.length <= most || !hasExtra(args, most)) return method.apply(this, args);
      const takes = most === 1 ? '1 argument' : `${most} arguments`;
      const expected = most === 0 ? 'called without arguments' : `called with at most ${takes}`;
      const error = invalid('ERR_OPTION', `${owner}.${name}`, expected, String(args.length));
      if (awaited.includes(name)) return Promise.reject(error);
      throw error;
    };
    Object.defineProperties(guarded, { name: { value: name }, length: { value: most } });
    Object.defineProperty(prototype, name, { ...property, value: guarded });
  }
}

/** The index and the array that forEach and map add do not count. */
function hasExtra(args: readonly unknown[], most: number): boolean {
  const [item, index, array] = args;
  if (most === 1 && Array.isArray(array) && array[index as number] === item) return false;
  return args.slice(most).some((extra) => extra !== undefined);
}
