// The table of operations. The suites of call/ walk it, so a new row is tested in every way of calling.
import { describe } from 'vitest';

import { choleskyRows } from './cholesky/rows.js';
import { expertsRows } from './experts/rows.js';
import { linearRows } from './linear/rows.js';
import { luRows } from './lu/rows.js';
import { matmulRows } from './matmul/rows.js';
import { pivotedRows } from './pivoted/rows.js';
import { qrRows } from './qr/rows.js';
import { solveRows } from './solve/rows.js';
import { spectraRows } from './spectra/rows.js';
import { describeDevices, type DeviceId } from './support/devices.js';
import type { Feature, Row } from './support/row.js';
import { has } from './support/trial.js';
import { topKRows } from './top-k/rows.js';
import { updateRows } from './update/rows.js';

export const operations: readonly Row[] = [
  ...choleskyRows,
  ...solveRows,
  ...luRows,
  ...updateRows,
  ...pivotedRows,
  ...matmulRows,
  ...linearRows,
  ...expertsRows,
  ...qrRows,
  ...topKRows,
  ...spectraRows,
];

/** One suite for each device and each row that has these features, or that this test takes. */
export function describeOperations(
  title: string,
  wanted: Feature[] | ((row: Row) => boolean),
  body: (row: Row, id: DeviceId) => void,
): void {
  const takes = Array.isArray(wanted) ? (row: Row) => has(row, ...wanted) : wanted;
  if (!operations.some(takes)) return;
  describeDevices(title, (id) => {
    for (const row of operations.filter(takes)) {
      if (id === 'cpu' || has(row, 'tensors')) describe(row.title ?? row.name, () => body(row, id));
    }
  });
}
