// Conversion between numbers and the bits of IEEE half precision.

export function fromFloat16(bits: number): number {
  const sign = bits & 0x8000 ? -1 : 1;
  const exponent = (bits >> 10) & 0x1f;
  const fraction = bits & 0x3ff;
  if (exponent === 0x1f) return fraction === 0 ? sign * Infinity : NaN;
  return sign * (exponent === 0 ? fraction : (0x400 + fraction) * (1 << (exponent - 1))) * 2 ** -24;
}

/** Rounds to nearest, ties to even. */
export function toFloat16(value: number): number {
  if (Number.isNaN(value)) return 0x7e00;
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const magnitude = Math.abs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  // Binades above the lowest, in which the subnormals share the spacing 2^-24.
  const binade = Math.max(0, 31 - Math.clz32(magnitude * 2 ** 14));
  // Adding 2^52 leaves no bits for a fraction, so the hardware does the rounding.
  const units = (magnitude * 2 ** 24) / (1 << binade) + 2 ** 52 - 2 ** 52;
  return sign | ((binade << 10) + units);
}
