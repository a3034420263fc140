// Arrays of other libraries that are not taken as they are, each with the line that converts it.
import { BatchlinError } from '../errors.js';

type Fields = Readonly<Record<string, unknown>>;

interface Foreign {
  readonly name: string;
  readonly line: string;
  recognises(value: Fields): boolean;
}

// Arrow's own toArray() of a column gives 0 for a missing value, so these lines go cell by cell.
const FOREIGN: readonly Foreign[] = [
  {
    name: 'an Arrow table',
    line: 'table.toArray().map((row) => row.toArray().map((cell) => Number(cell ?? NaN)))',
    recognises: (value) => typeof value.getChildAt === 'function' && 'schema' in value,
  },
  {
    name: 'an Arrow column',
    line: 'Array.from(column, (cell) => Number(cell ?? NaN))',
    recognises: (value) => typeof value.getChildAt === 'function' && 'nullCount' in value,
  },
  {
    name: 'a tensor of TensorFlow.js',
    line: '{ data: await tensor.data(), shape: tensor.shape }',
    recognises: (value) => typeof value.dataSync === 'function' && typeof value.data === 'function',
  },
  {
    name: 'a matrix of mathjs',
    line: 'matrix.toArray()',
    recognises: (value) => value.isMatrix === true && typeof value.toArray === 'function',
  },
];

export function refuseForeign(value: Fields, name: string): void {
  const foreign = FOREIGN.find((each) => each.recognises(value));
  if (!foreign) return;
  throw new BatchlinError(
    'ERR_DTYPE',
    `Expected ${name} to be host data, but received ${foreign.name}. ` +
      `This converts it: \`${foreign.line}\``,
  );
}
