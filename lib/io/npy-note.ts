// A note in the padding of a .npy header: a tab for each bit that is 1, and a space for each 0.
//
// The format has no field for one. NumPy refuses a further key, and other readers refuse a comment,
// but all pass over white space.

export function paddingFor(note: string): string {
  const bits = Array.from(Buffer.from(note), (byte) => byte.toString(2).padStart(8, '0'));
  return bits.join('').replaceAll('0', ' ').replaceAll('1', '\t');
}

/** Of a header's whole text. It is empty if the padding is only spaces. */
export function noteIn(header: string): string {
  const bytes = header.slice(header.lastIndexOf('}') + 1).match(/[ \t]{8}/g) ?? [];
  const codes = bytes.map((bits) => parseInt(bits.replaceAll(' ', '0').replaceAll('\t', '1'), 2));
  return Buffer.from(codes.filter(Boolean)).toString();
}
