// The flags that say how to read a file: for every input, or with a- or b- in front for one.
import { BatchlinError } from '../errors.js';
import { checkReadOptions, type Reading, type ReadOptions } from '../io/reading.js';

const FLAGS = {
  member: 'string',
  header: 'boolean',
  'no-header': 'boolean',
  'header-line': 'string',
  labels: 'boolean',
  'no-labels': 'boolean',
  'label-column': 'string',
  delimiter: 'string',
  decimal: 'string',
  columns: 'string',
  missing: 'string',
} as const;

const DELIMITERS = new Map([
  ['tab', '\t'],
  ['\\t', '\t'],
  ['space', ' '],
]);

export type Prefix = '' | 'a-' | 'b-';
type Values = Readonly<Record<string, unknown>>;

/** For parseArgs. */
export function fileFlags(prefix: Prefix): Record<string, { type: 'string' | 'boolean' }> {
  return Object.fromEntries(Object.entries(FLAGS).map(([flag, type]) => [prefix + flag, { type }]));
}

export function speller(prefix: Prefix): Reading['spell'] {
  return (option, value) => {
    if (value === false) return `--${prefix}no-${option}`;
    if (option === 'labels' && value === undefined) return `--${prefix}label-column`;
    if (value === true || value === undefined) return `--${prefix}${option}`;
    if (typeof value === 'number') return `--${prefix}header-line ${value}`;
    return `--${prefix}${option} ${value === ' ' ? 'space' : /\w/.test(value) ? value : `'${value}'`}`;
  };
}

/** Digits are a number, unless they have the apostrophe that marks a label as text. */
function columnOf(text: string): string | number {
  return /^\d+$/.test(text) ? Number(text) : text.replace(/^'/, '');
}

/** Only the options that were given. */
export function parseFileFlags(values: Values, prefix: Prefix): ReadOptions {
  const textOf = (flag: keyof typeof FLAGS): string | undefined =>
    values[prefix + flag] as string | undefined;
  function oneOf(
    ...flags: [yes: keyof typeof FLAGS, no: keyof typeof FLAGS, at: keyof typeof FLAGS]
  ): unknown {
    const given = flags.filter((flag) => values[prefix + flag] !== undefined);
    if (given.length > 1 && given.includes(flags[1])) {
      const [one, other] = given.map((flag) => `--${prefix}${flag}`);
      throw new BatchlinError('ERR_OPTION', `${one} and ${other} contradict each other.`);
    }
    const place = textOf(flags[2]);
    if (place !== undefined) return columnOf(place);
    return given.length === 0 ? undefined : given[0] === flags[0];
  }
  const delimiter = textOf('delimiter');
  const options = {
    member: textOf('member'),
    header: oneOf('header', 'no-header', 'header-line'),
    labels: oneOf('labels', 'no-labels', 'label-column'),
    delimiter: delimiter && (DELIMITERS.get(delimiter) ?? delimiter),
    decimal: textOf('decimal'),
    columns: textOf('columns')
      ?.split(',')
      .map((column) => columnOf(column.trim())),
    missing: textOf('missing'),
  };
  const flagOf: Record<string, string | undefined> = {
    header: 'header-line',
    labels: 'label-column',
  };
  return checkReadOptions(
    Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)),
    (name) => `--${prefix}${flagOf[name] ?? name}`,
  );
}
