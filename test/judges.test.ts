// Tests the tests: the generators make what they claim, and both judges of a factor, the oracle in
// JavaScript and the checker on the GPU, find a known error of a known size.
import { expect, it } from 'vitest';

import { openDevice, type Tensor } from '../lib/index.js';
import { addressOf } from '../lib/internal.js';
import { describeDevices } from './support/devices.js';
import { allFamilies, contractFamilies } from './support/families.js';
import { Form } from './support/oracle.js';
import { gpuRig, hostRig, type Rig } from './support/rig.js';

type Entry = (i: number, j: number) => number;

describeDevices('the test rig', (id) => {
  const rig = (): Rig<Tensor> => (id === 'cuda' ? gpuRig(addressOf) : hostRig);

  async function upload(n: number, entries: Entry[]): Promise<Tensor> {
    const data = new Float32Array(entries.length * n * n).map((_, at) =>
      entries[Math.floor(at / n ** 2)](Math.floor(at / n) % n, at % n),
    );
    return (await openDevice(id)).upload({ data, shape: [entries.length, n, n] });
  }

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
    const expected = columnSum((i) => (i === n - 1 ? 1.25 : 0.5), n - 1) / (2 ** -23 * norm);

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
    for (const [name, family] of Object.entries(allFamilies('float32'))) {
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
});
