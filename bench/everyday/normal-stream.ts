// One element of randn's stream, from its definition in docs/tensors.md.

const low = (word: bigint): bigint => BigInt.asUintN(32, word);

export function normalAt(index: number, seed: number): number {
  let x = [low(BigInt(index)), BigInt(index) >> 32n, 0n, 0n];
  let key = [low(BigInt(seed)), BigInt(seed) >> 32n];
  for (let round = 0; round < 10; round++) {
    const [p, q] = [0xd2511f53n * x[0], 0xcd9e8d57n * x[2]];
    x = [(q >> 32n) ^ x[1] ^ key[0], low(q), (p >> 32n) ^ x[3] ^ key[1], low(p)];
    key = [low(key[0] + 0x9e3779b9n), low(key[1] + 0xbb67ae85n)];
  }
  const [u, v] = [0, 2].map((i) => Number(((x[i + 1] << 32n) | x[i]) >> 11n));
  return Math.sqrt(-2 * Math.log((u + 1) / 2 ** 53)) * Math.cos((2 * Math.PI * v) / 2 ** 53);
}
