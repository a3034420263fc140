// Reads a record of CO2: a header, then rows like 1958-03-01,315.70.
import { readFile } from 'node:fs/promises';

const MILLISECONDS_PER_YEAR = 365.25 * 24 * 3600 * 1000;

export interface Co2Record {
  years: number[];
  ppm: number[];
}

export async function readRecord(path: string): Promise<Co2Record> {
  const rows = (await readFile(path, 'utf8')).trimEnd().split(/\r?\n/).slice(1);
  if (rows.length < 2) throw new Error(`${path} needs a header and at least two rows.`);
  const record: Co2Record = { years: [], ppm: [] };
  for (const [at, row] of rows.entries()) {
    const [, date, ppm] = /^(\d{4}-\d\d-\d\d),(\d+\.?\d*)(?:,|$)/.exec(row) ?? [];
    const year = 1970 + Date.parse(date) / MILLISECONDS_PER_YEAR;
    if (!Number.isFinite(year)) {
      throw new Error(`${path}, line ${at + 2}: expected a row like 1958-03-01,315.70`);
    }
    record.years.push(year);
    record.ppm.push(Number(ppm));
  }
  return record;
}
