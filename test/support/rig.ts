// Makes and judges tensors [batch, n, n] where they live: in JavaScript on the CPU, and with the
// testkit on a GPU.
//
// This imports nothing from the library, so tests can use it with the sources and benchmarks with
// the built package.
import { createHash } from 'node:crypto';

import { countOf } from './elements.js';
import { generate, type Recipe } from './families.js';
import { type FloatArray, type FloatType, inspect, type Inspection } from './oracle.js';
import { backwardError, type Dense } from './solve-oracle.js';
import { gpuTestkit } from './testkit.js';

interface Stored {
  readonly shape: readonly number[];
  readonly dtype: string;
  read(): Promise<{ data: unknown }>;
  write(host: { data: FloatArray; shape: readonly number[] }): Promise<void>;
}

export interface Rig<Tensor> {
  generate(into: Tensor, family: Recipe, seed: number): Promise<void>;
  fill(tensor: Tensor, value: number): Promise<void>;
  /** Writes NaN over the triangle that a factorisation must not read. */
  poisonUnread(a: Tensor, upper: boolean): Promise<void>;
  /** Equal for tensors that hold the same bits. */
  fingerprint(tensor: Tensor): Promise<string>;
  inspect(a: Tensor, factor: Tensor, upper: boolean): Promise<Inspection>;
  /** Of x in A x = b, for the worst column, in units of ε. `a` must hold both triangles. */
  backwardError(a: Tensor, x: Tensor, b: Tensor): Promise<number>;
}

function asMatrices({ shape, dtype }: Stored): { batch: number; n: number; dtype: FloatType } {
  const batch = countOf(shape.slice(0, -2));
  return { batch, n: shape[shape.length - 1], dtype: dtype as FloatType };
}

function asElements(tensor: Stored): { count: number; dtype: FloatType } {
  return { count: countOf(tensor.shape), dtype: tensor.dtype as FloatType };
}

async function dataOf(tensor: Stored): Promise<FloatArray> {
  return (await tensor.read()).data as FloatArray;
}

function hashOf(data: FloatArray): string {
  return createHash('sha1').update(data).digest('hex');
}

function transposeEach(data: FloatArray, n: number): void {
  for (let start = 0; start < data.length; start += n * n) {
    for (let i = 0; i < n; i++) {
      for (let j = 0; j < i; j++) {
        const below = data[start + i * n + j];
        data[start + i * n + j] = data[start + j * n + i];
        data[start + j * n + i] = below;
      }
    }
  }
}

export const hostRig: Rig<Stored> = {
  async generate(into, family, seed) {
    const { batch, n, dtype } = asMatrices(into);
    const data = generate(family, batch, n, dtype, seed);
    await into.write({ data, shape: into.shape });
  },
  async fill(tensor, value) {
    await tensor.write({ data: (await dataOf(tensor)).fill(value), shape: tensor.shape });
  },
  async poisonUnread(a, upper) {
    const { batch, n } = asMatrices(a);
    const data = await dataOf(a);
    for (let row = 0; row < batch * n; row++) {
      const diagonal = row * n + (row % n);
      if (upper) data.fill(NaN, row * n, diagonal);
      else data.fill(NaN, diagonal + 1, (row + 1) * n);
    }
    await a.write({ data, shape: a.shape });
  },
  async fingerprint(tensor) {
    return hashOf(await dataOf(tensor));
  },
  async inspect(a, factor, upper) {
    return inspect(await dataOf(a), await dataOf(factor), asMatrices(a).n, upper);
  },
  async backwardError(a, x, b) {
    const dense = async (tensor: Stored): Promise<Dense> => ({
      data: await dataOf(tensor),
      shape: [...tensor.shape],
    });
    return backwardError('symmetric', await dense(a), await dense(b), await dense(x));
  },
};

/** From this order on, making or judging a matrix costs far more than looking it up. */
const LEAST_REMEMBERED = 48;

/** As `hostRig`, for tests: routes and modes share their inputs, and often their results' bits. */
export function rememberingRig(): Rig<Stored> {
  const inputs = new Map<string, FloatArray>();
  const inspections = new Map<string, Inspection>();
  return {
    ...hostRig,
    async generate(into, family, seed) {
      const { batch, n, dtype } = asMatrices(into);
      const key = JSON.stringify([family, batch, n, dtype, seed]);
      const data = inputs.get(key) ?? generate(family, batch, n, dtype, seed);
      if (n >= LEAST_REMEMBERED) inputs.set(key, data);
      await into.write({ data, shape: into.shape });
    },
    async inspect(a, factor, upper) {
      const { n, dtype } = asMatrices(a);
      if (n < LEAST_REMEMBERED) return hostRig.inspect(a, factor, upper);
      // Transposed, an upper factor is a lower one, and often one that has been judged.
      const pair = [await dataOf(a), await dataOf(factor)];
      if (upper) for (const data of pair) transposeEach(data, n);
      const key = [...pair.map(hashOf), n, dtype].join();
      const found = inspections.get(key) ?? inspect(pair[0], pair[1], n);
      inspections.set(key, found);
      return found;
    },
  };
}

/** `addressOf` must also wait for the device's queue to drain. */
export function gpuRig<Tensor extends Stored>(
  addressOf: (tensor: Tensor) => Promise<bigint>,
): Rig<Tensor> {
  const testkit = gpuTestkit();
  return {
    async generate(into, recipe, seed) {
      testkit.generate({ a: await addressOf(into), ...asMatrices(into), recipe, seed });
    },
    async fill(tensor, value) {
      testkit.fill({ data: await addressOf(tensor), ...asElements(tensor), value });
    },
    async poisonUnread(a, upper) {
      testkit.poisonUnread({ a: await addressOf(a), ...asMatrices(a), upper });
    },
    async fingerprint(tensor) {
      const data = await addressOf(tensor);
      return testkit.fingerprint({ data, ...asElements(tensor) }).toString(16);
    },
    async inspect(a, factor, upper) {
      const addresses = { a: await addressOf(a), factor: await addressOf(factor) };
      return testkit.inspect({ ...addresses, ...asMatrices(a), upper });
    },
    async backwardError(a, x, b) {
      const addresses = { a: await addressOf(a), x: await addressOf(x), b: await addressOf(b) };
      return testkit.backwardError({ ...addresses, ...asMatrices(a), k: asMatrices(x).n });
    },
  };
}
