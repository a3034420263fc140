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
