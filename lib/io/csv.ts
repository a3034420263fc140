// Reads a CSV or TSV table of numbers into a dense array. A lone triangle is mirrored.
import { labelOfCell, type Labels } from './csv-labels.js';
import { layoutOf, type Layout } from './csv-layout.js';
import { readSheet, type Sheet } from './csv-rows.js';
import { allocate, fits, type FileArray, type FileDtype } from './dense.js';
import type { Source } from './source.js';

/** Whether the file gives element (i, j). */
type Pattern = (i: number, j: number) => boolean;

interface Filling {
  readonly columns: number;
  readonly given: Pattern;
  readonly mirrored: boolean;
}

/** The first cell that is a number and should not be, or the reverse. */
function firstMisfit(
  { body, left }: Layout,
  { columns, given }: Filling,
): [number, number] | undefined {
  for (const [i, { numeric, stray }] of body.entries()) {
    for (let j = 0; j < Math.max(columns, numeric.length - left); j++) {
      const wanted = j < columns && given(i, j);
      if (wanted !== (numeric[left + j] === 1) || left + j === stray) return [i, j];
    }
  }
  return undefined;
}

/** Whole, or one triangle. Where none fits, the one that fits furthest names the fault. */
function fillingOf(sheet: Sheet, layout: Layout): Filling {
  const { body, left, columns: names } = layout;
  const columns = names?.length ?? Math.max(body[0].end - left, 1);
  const fillings: Filling[] = [{ columns, given: () => true, mirrored: false }];
  if ((names?.length ?? body.length) === body.length) {
    fillings.push(
      { columns: body.length, given: (i, j) => j <= i, mirrored: true },
      { columns: body.length, given: (i, j) => j >= i, mirrored: true },
    );
  }
  let [i, j] = [0, 0];
  for (const filling of fillings) {
    const misfit = firstMisfit(layout, filling);
    if (!misfit) return filling;
    if (misfit[0] > i || (misfit[0] === i && misfit[1] > j)) [i, j] = misfit;
  }
  if (!body[i].numeric[left + j]) throw sheet.notNumber(body[i], left + j);
  throw sheet.fault(body[i], left + j, 'going by the rows above, this cell should be empty.');
}

function labelsOf({ body, labelled, columns }: Layout): Labels | undefined {
  if (!labelled && !columns) return undefined;
  return {
    ...(labelled && { rows: body.map((row) => labelOfCell(row.first)) }),
    ...(columns && { columns: columns.map(labelOfCell) }),
  };
}

export async function readCsv(source: Source, dtype: FileDtype): Promise<FileArray> {
  const sheet = await readSheet(source);
  const layout = layoutOf(sheet);
  const { body, left } = layout;
  const unlabelled = layout.labelled && body.find((row) => row.start !== left - 1);
  if (unlabelled) throw sheet.fault(unlabelled, left - 1, 'the row has no label, but others do.');
  const { columns, given, mirrored } = fillingOf(sheet, layout);

  const array = allocate(source, [body.length, columns], dtype);
  for (const [i, row] of body.entries()) {
    for (let j = 0; j < columns; j++) {
      if (!given(i, j)) continue;
      const value = row.values[left + j];
      if (!fits(value, dtype)) {
        const problem = `${value} does not fit ${dtype}. Read the file as float64.`;
        throw sheet.fault(row, left + j, problem, 'ERR_DTYPE');
      }
      array.data[i * columns + j] = value;
      if (mirrored) array.data[j * columns + i] = value;
    }
  }
  const labels = labelsOf(layout);
  return labels ? { ...array, labels } : array;
}
