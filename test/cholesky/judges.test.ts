// Tests the tests: the generators make what they claim, and both judges of a factor, the oracle in
// JavaScript and the checker on the GPU, find a known error of a known size.
import { expect, it } from 'vitest';

import { openDevice, type Tensor } from '../../lib/index.js';
import { addressOf } from '../../lib/internal.js';
import { describeDevices, describeGpu, type DeviceId, floatTypes } from '../support/devices.js';
import { allFamilies, contractFamilies, seededUniform } from '../support/families.js';
import { epsilon, type FloatType, Form } from '../support/oracle.js';
import { gpuRig, hostRig, type Rig } from '../support/rig.js';
import { gpuTestkit } from '../support/testkit.js';

type Entry = (i: number, j: number) => number;

async function uploadTo(
  id: DeviceId,
  dtype: FloatType,
  n: number,
  entries: Entry[],
): Promise<Tensor> {
  const data = new Float64Array(entries.length * n * n).map((_, at) =>
    entries[Math.floor(at / n ** 2)](Math.floor(at / n) % n, at % n),
  );
  return (await openDevice(id)).upload({ data, shape: [entries.length, n, n] }, { dtype });
}

function declareRigTests(id: DeviceId, dtype: FloatType): void {
  const rig = (): Rig<Tensor> => (id === 'cuda' ? gpuRig(addressOf) : hostRig);
  const upload = (n: number, entries: Entry[]): Promise<Tensor> => uploadTo(id, dtype, n, entries);

  it.each([5, 33, 261])('finds each flaw and measures ρ at n = %i', async (n) => {
    // min(i, j) + 1 has a triangle of ones as its exact factor.
    const entry: Entry = (i, j) => Math.min(i, j) + 1;
    const withEntry =
      (row: number, column: number, value: number): Entry =>
      (i, j) =>
        i === row && j === column ? value : Number(j <= i);
    const factors: [Entry, number][] = [
      [withEntry(0, 0, 1), Form.Factor],
      [withEntry(n - 1, 0, 1.5), Form.Factor],
      [() => NaN, Form.AllNan],
      [withEntry(0, 0, NaN), Form.PartlyNonFinite],
      [withEntry(n - 1, 1, Infinity), Form.PartlyNonFinite],
      [withEntry(1, n - 1, 1e-40), Form.OtherTriangleNotZero],
      [withEntry(n - 1, n - 1, -1), Form.DiagonalNotPositive],
    ];
    // The 1.5 adds 0.5 to the last row and column of LLᵀ, and 1.25 where they cross.
    const columnSum = (m: Entry, j: number): number =>
      Array.from({ length: n }, (_, i) => m(i, j) / Math.sqrt((i + 1) * (j + 1))).reduce(
        (x, y) => x + y,
      );
    const norm = Math.max(...Array.from({ length: n }, (_, j) => columnSum(entry, j)));
    const expected = columnSum((i) => (i === n - 1 ? 1.25 : 0.5), n - 1) / (epsilon[dtype] * norm);

    for (const upper of [false, true]) {
      const a = await upload(
        n,
        factors.map(() => entry),
      );
      await rig().poisonUnread(a, upper);
      expect((await a.read()).data.filter(Number.isNaN)).toHaveLength(
        (factors.length * n * (n - 1)) / 2,
      );
      const factor = await upload(
        n,
        factors.map(([l]): Entry => (upper ? (i, j) => l(j, i) : l)),
      );
      const { rho, forms } = await rig().inspect(a, factor, upper);
      expect([...forms]).toEqual(factors.map(([, form]) => form));
      expect(rho[0]).toBe(0);
      expect(rho[1] / expected).toBeCloseTo(1, 5);
    }
  });

  it.each([6, 150])('generates symmetric matrices that follow the seed at n = %i', async (n) => {
    const a = await upload(n, [() => NaN, () => NaN]);
    for (const [name, family] of Object.entries(allFamilies(dtype))) {
      const bits: string[] = [];
      for (const seed of [1, 2, 1]) {
        await rig().generate(a, family, seed);
        bits.push(await rig().fingerprint(a));
      }
      expect(bits[2], name).toBe(bits[0]);
      expect(bits[1] === bits[0], name).toBe(family.pattern === 'equicorrelated');
      const second = (await a.read()).data.subarray(n * n);
      const symmetric = second.every(
        (value, at) => value === second[(at % n) * n + Math.floor(at / n)],
      );
      expect(symmetric, name).toBe(true);
    }
  });

  it.each([6, 150])('plants the spectrum at n = %i', async (n) => {
    const a = await upload(n, [() => NaN]);
    await rig().generate(a, contractFamilies.spectrum, 3);
    const data = [...(await a.read()).data];
    const eigenvalues = Array.from({ length: n }, (_, k) => 1e5 ** (-k / (n - 1)));
    const sum = (values: number[], power: number): number =>
      values.reduce((total, x) => total + x ** power, 0);
    expect(
      sum(
        data.filter((_, at) => at % (n + 1) === 0),
        1,
      ) / sum(eigenvalues, 1),
    ).toBeCloseTo(1, 5);
    expect(sum(data, 2) / sum(eigenvalues, 2)).toBeCloseTo(1, 5);
  });
}

for (const dtype of floatTypes) {
  describeDevices(`the test rig, ${dtype}`, (id) => declareRigTests(id, dtype));
}

describeGpu('the testkit in float64', () => {
  const upload = (n: number, entries: Entry[]): Promise<Tensor> =>
    uploadTo('cuda', 'float64', n, entries);
  const below = (n: number): number[] => Array.from({ length: n }, (_, i) => i);

  /** An n × n matrix of positive integers of up to 53 bits, which BigInt multiplies exactly. */
  function integers(n: number, seed: number): bigint[][] {
    const uniform = seededUniform(seed);
    const bits = (count: number): bigint => BigInt(Math.floor(uniform() * 2 ** count));
    return below(n).map(() => below(n).map(() => (bits(27) << 26n) | bits(26)));
  }
  const dot = (x: bigint[], y: bigint[]): bigint => x.reduce((sum, one, k) => sum + one * y[k], 0n);
  const roundingOf = (exact: bigint): number => Math.abs(Number(exact - BigInt(Number(exact))));

  it.each([20, 140])('measures the ρ of one rounding of A, at n = %i and any scale', async (n) => {
    const l = integers(n, 1).map((row, i) => row.map((value, j) => (j <= i ? value : 0n)));
    const exact = l.map((x) => l.map((y) => dot(x, y)));
    const roots = below(n).map((i) => Math.sqrt(Number(exact[i][i])));
    const norm = (size: (entry: bigint) => number): number =>
      Math.max(
        ...exact.map((row, i) => row.reduce((sum, x, j) => sum + size(x) / roots[i] / roots[j], 0)),
      );
    const expected = norm(roundingOf) / (epsilon.float64 * norm(Number));

    // The last has products that underflow, and the one before it sums that are about to overflow.
    const scales = [1, 2 ** 455, 2 ** -552];
    const a = await upload(
      n,
      scales.map(
        (scale): Entry =>
          (i, j) =>
            Number(exact[i][j]) * scale * scale,
      ),
    );
    const factor = await upload(
      n,
      scales.map(
        (scale): Entry =>
          (i, j) =>
            Number(l[i][j]) * scale,
      ),
    );
    const { rho } = await gpuRig(addressOf).inspect(a, factor, false);
    for (const one of rho) expect(one).toBeCloseTo(expected, 4);
  });

  it('measures the backward error of one rounding of b', async () => {
    const n = 70;
    const [m, columns] = [integers(n, 2), integers(n, 3)];
    const rows = m.map((row, i) => row.map((_, j) => m[Math.max(i, j)][Math.min(i, j)]));
    const exact = columns.map((column) => rows.map((row) => dot(row, column)));
    const largest = (values: bigint[], size: (value: bigint) => number = Number): number =>
      Math.max(...values.map(size));
    // Every term is positive, so |A||x| is b.
    const errors = exact.map((b) => largest(b, roundingOf) / (2 * largest(b)));

    // The first system of the batch is solved exactly.
    const identity: Entry = (i, j) => Number(i === j);
    const a = await upload(n, [identity, (i, j) => Number(rows[i][j])]);
    const b = await upload(n, [identity, (i, c) => Number(exact[c][i])]);
    const errorOf = async (solution: Entry): Promise<number> => {
      const x = await upload(n, [identity, solution]);
      const addresses = { a: await addressOf(a), x: await addressOf(x), b: await addressOf(b) };
      const error = gpuTestkit().backwardError({
        ...addresses,
        dtype: 'float64',
        batch: 2,
        n,
        k: n,
      });
      x.dispose();
      return error;
    };
    const solution: Entry = (i, c) => Number(columns[c][i]);
    expect(await errorOf(solution)).toBeCloseTo(Math.max(...errors) / epsilon.float64, 6);
    expect(await errorOf((i, c) => (i === 5 && c === 9 ? NaN : solution(i, c)))).toBeNaN();
  });

  it.each([12, 40])('generates entries that use the last bit at n = %i', async (n) => {
    const a = await upload(
      n,
      new Array<Entry>(32).fill(() => NaN),
    );
    for (const [name, family] of Object.entries(contractFamilies)) {
      await gpuRig(addressOf).generate(a, family, 1);
      const { data } = await a.read();
      const words = new BigUint64Array(data.buffer, data.byteOffset, data.length).filter(Boolean);
      // Ties round to even, which leaves as few as a quarter odd.
      expect(words.filter((word) => word & 1n).length / words.length, name).toBeGreaterThan(1 / 8);
    }
  });
});
