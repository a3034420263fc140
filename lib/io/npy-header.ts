// The header of a .npy file: a magic string, a version, a length, and a Python dictionary.
import { describe, invalid } from '../errors.js';
import { elementsOf, formatShape, type Shape } from '../shape.js';
import { refuseForeign } from './foreign.js';
import { noteIn, paddingFor } from './npy-note.js';
import { storedType, type StoredType } from './npy-types.js';
import type { RangeFile } from './ranges.js';

const MAGIC = '\x93NUMPY';
/** Only a structured type needs more than version 1 allows. */
const LONGEST_HEADER = 2 ** 20;
/** NumPy's own limit. */
const MOST_AXES = 64;
const ALIGNMENT = 64;

/** A key and its value: a string, a truth value or a tuple. */
const ENTRY = /\s*u?(['"])(\w+)\1\s*:\s*(u?'[^']*'|u?"[^"]*"|True|False|\([^()]*\))\s*(?:,|$)/y;
const STRUCTURED = /['"]descr['"]\s*:\s*\[/;
/** Python 2 ends a long integer with L. */
const EXTENT = /^\d+L?$/;

export interface NpyHeader {
  readonly type: StoredType;
  /** The first axis varies fastest. */
  readonly fortran: boolean;
  readonly shape: number[];
  /** Of the first element, in bytes. */
  readonly offset: number;
  readonly note: string;
}

export function isNpy(head: Buffer): boolean {
  return head.toString('latin1', 0, MAGIC.length) === MAGIC;
}

/** The source text of the values of descr, fortran_order and shape. */
function parseDictionary(text: string, file: RangeFile): string[] {
  if (STRUCTURED.test(text)) {
    throw file.fault('holds a structured array, but only floats and integers can be read');
  }
  const body = text.startsWith('{') && text.endsWith('}') ? text.slice(1, -1).trim() : '';
  const entries = new Map<string, string>();
  for (let at = 0; at < body.length; at = ENTRY.lastIndex) {
    ENTRY.lastIndex = at;
    const match = ENTRY.exec(body);
    if (!match || entries.has(match[2])) {
      throw file.fault(`has a header that is garbled from ${describe(body.slice(at).trim())}`);
    }
    entries.set(match[2], match[3]);
  }
  const keys = ['descr', 'fortran_order', 'shape'];
  const values = keys.flatMap((key) => entries.get(key) ?? []);
  if (values.length === keys.length && entries.size === keys.length) return values;
  throw file.fault(`has the header ${describe(text)}, not a dictionary of ${keys.join(', ')}`);
}

function parseShape(tuple: string, file: RangeFile): number[] {
  const words = tuple
    .slice(1, -1)
    .split(',')
    .map((word) => word.trim());
  if (words.at(-1) === '') words.pop();
  if (!tuple.startsWith('(') || words.length > MOST_AXES || !words.every((w) => EXTENT.test(w))) {
    throw file.fault(`has the shape ${describe(tuple)}, not a tuple of up to ${MOST_AXES} sizes`);
  }
  const shape = words.map((word) => parseInt(word, 10));
  if (Number.isSafeInteger(elementsOf(shape.filter((size) => size > 0)))) return shape;
  throw file.fault(`has the shape ${describe(tuple)}, which is too large for any array`);
}

async function readHeaderText(file: RangeFile): Promise<{ text: string; offset: number }> {
  const head = await file.read(0, 512);
  refuseForeign(file.name, head, 'NumPy');
  if (!isNpy(head)) throw file.fault('does not begin as a .npy file does');
  if (head.length < 12) throw file.fault('is cut off inside its header');
  const [major, minor] = head.subarray(MAGIC.length);
  if (major < 1 || major > 3 || minor !== 0) {
    throw file.fault(`is of version ${major}.${minor}, but only 1.0, 2.0 and 3.0 can be read`);
  }
  const [start, length] = major === 1 ? [10, head.readUInt16LE(8)] : [12, head.readUInt32LE(8)];
  if (start + length > file.size) {
    throw file.fault(`declares a header of ${length} bytes, but has only ${file.size} in all`);
  }
  if (length > LONGEST_HEADER) {
    throw file.fault(`declares a header of ${length} bytes, past the limit of ${LONGEST_HEADER}`);
  }
  const text = (await file.read(start, length)).toString(major === 3 ? 'utf8' : 'latin1');
  return { text, offset: start + length };
}

/** Also checks that the file holds just the elements that its header declares, if its size is known. */
export async function readNpyHeader(file: RangeFile): Promise<NpyHeader> {
  const { text, offset } = await readHeaderText(file);
  const [descr, order, tuple] = parseDictionary(text.trim(), file);
  const type = storedType(descr.replace(/^u?['"]|['"]$/g, ''), file);
  if (order !== 'True' && order !== 'False') {
    throw file.fault(`has the fortran_order ${describe(order)}, not True or False`);
  }
  const shape = parseShape(tuple, file);
  const [declared, held] = [elementsOf(shape) * type.bytes, file.size - offset];
  if (declared !== held && Number.isFinite(held)) {
    const why = declared > held ? 'it is cut off' : 'was more than one array saved to it?';
    throw file.fault(
      `declares ${declared} bytes of data for the shape ${formatShape(shape)}, ` +
        `but holds ${held} (${why})`,
    );
  }
  return { type, fortran: order === 'True', shape, offset, note: noteIn(text) };
}

/** Version 1.0, row-major. */
export function formatNpyHeader(descr: string, shape: Shape, note = ''): Buffer {
  if (shape.length > MOST_AXES) {
    throw invalid('ERR_SHAPE', 'array', `of at most ${MOST_AXES} axes`, `${shape.length} axes`);
  }
  const tuple = shape.length === 1 ? `${shape[0]},` : shape.join(', ');
  const dictionary = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${tuple}), }`;
  const start = `${MAGIC}\x01\0\0\0${dictionary}${paddingFor(note)}`;
  const length = Math.ceil((start.length + 1) / ALIGNMENT) * ALIGNMENT;
  const header = Buffer.from(`${start.padEnd(length - 1)}\n`, 'latin1');
  header.writeUInt16LE(length - 10, 8);
  return header;
}
