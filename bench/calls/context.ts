// What the groups of whole calls share: their setting, and how a row fails and is printed.
import type { Device } from 'batchlin';

import { messageOf } from '../compare.js';
import type { Print } from '../report.js';

export interface Context {
  device: Device;
  /** Whether to time other libraries too. */
  peers: boolean;
  print: Print;
}

export interface Failure {
  failure: string;
}

export function failed(result: object): result is Failure {
  return 'failure' in result;
}

/** Turns an error into a result, and into the exit code 1. */
export async function attempt<T extends object>(work: () => Promise<T>): Promise<T | Failure> {
  try {
    return await work();
  } catch (error) {
    process.exitCode = 1;
    return { failure: messageOf(error) };
  }
}

/** Prints its heading at once, and each row as it is measured. */
export class Table {
  /** Negative widths align left. */
  constructor(
    private readonly print: Print,
    private readonly columns: [title: string, width: number][],
  ) {
    this.line(columns.map(([title]) => title));
  }

  /** Measures and prints one row, or its failure. */
  async row<Key extends object, Figures extends object>(
    key: Key,
    names: string[],
    measure: () => Promise<Figures>,
    cells: (figures: Figures) => string[],
  ): Promise<Key & (Figures | Failure)> {
    const result = await attempt(measure);
    this.line([...names, ...(failed(result) ? [`FAILED: ${result.failure}`] : cells(result))]);
    return { ...key, ...result };
  }

  private line(cells: string[]): void {
    const padded = cells.map((cell, i) => {
      const [, width] = this.columns[i];
      return width < 0 ? cell.padEnd(-width) : cell.padStart(width);
    });
    this.print(padded.join(' ').trimEnd());
  }
}

/** The rows that have figures, and the words that end a summary of them. */
export function survivors<Row extends object>(
  rows: Row[],
): [rows: Exclude<Row, Failure>[], caveat: string] {
  const good = rows.filter((row): row is Exclude<Row, Failure> => !failed(row));
  const lost = rows.length - good.length;
  return [good, lost > 0 ? `, leaving out ${lost} FAILED` : ''];
}
