// Reads a table of text into a dense array. Its first rows tell the layout, and the rest stream by.
import { Body } from './csv-body.js';
import { dialectOf } from './csv-dialect.js';
import { layoutOf } from './csv-layout.js';
import { forEachRow } from './csv-rows.js';
import { Sheet } from './csv-sheet.js';
import type { FileArray, FileDtype } from './dense.js';
import { Voice, type Reading } from './reading.js';
import type { Text } from './text.js';

function begin(sheet: Sheet, dtype: FileDtype, whole: boolean): Body {
  sheet.close(whole);
  const layout = layoutOf(sheet);
  const body = new Body(sheet, layout, dtype);
  for (const row of layout.table.body) body.add(row);
  return body;
}

export async function readCsv(text: Text, dtype: FileDtype, reading: Reading): Promise<FileArray> {
  const voice = new Voice(text.name, reading);
  const sheet = new Sheet(dialectOf(text, voice), voice);
  let body: Body | undefined;
  let full = false;
  await forEachRow(text, sheet.dialect, voice, (row) => {
    if (full) body ??= begin(sheet, dtype, false);
    if (!body) full = sheet.add(row);
    else if (!sheet.skips(row)) body.add(row);
  });
  return (body ?? begin(sheet, dtype, true)).finish();
}
