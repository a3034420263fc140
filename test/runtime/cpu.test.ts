// What only the CPU back end has: SIMD levels and threads. The variables that choose them are read
// when the device opens, so each setting gets a process of its own.
import { execFileSync } from 'node:child_process';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { deserialize, serialize } from 'node:v8';

import { describe, expect, test } from 'vitest';

import type { HostArray, MatmulRoute, QuantizedArray } from '../../lib/index.js';
import { decodeBlocks, layouts, quantizedTypes, randomBlocks } from '../support/blocks.js';
import { breachOf, rhoBounds } from '../support/contract.js';
import { describeOn, floatTypes } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';
import { allFamilies, contractFamilies, generate, type Recipe } from '../support/families.js';
import { breachOfBound, expectedProduct, randomArray } from '../support/linear-oracle.js';
import { type FloatArray, type FloatType, inspect } from '../support/oracle.js';
import { faultOf, type Product, type ProductType } from '../support/product-oracle.js';
import { numbersOf, toHost, values } from '../support/products.js';

interface Job {
  data: FloatArray;
  options: { n: number; route?: 'interleaved' | 'panel'; upper?: boolean };
}

interface Result {
  factor: FloatArray;
  info: Int32Array;
}

/** `a.matmul(b)`, or `a.linear(b)` where b is quantised. */
interface ProductJob {
  name: string;
  operands: { a: HostArray; b: HostArray | QuantizedArray; gate?: HostArray; residual?: HostArray };
  options: object;
}

interface Reply {
  facts: { simd: string; threads: number };
  results: Result[];
  /** The result on one thread, and whether more threads give its bits. */
  products: { alone: HostArray; steady: boolean }[];
}

const PROGRAM = `
  import { readFileSync } from 'node:fs';
  import { deserialize, serialize } from 'node:v8';
  import { choleskyEx, configure, openDevice } from 'batchlin';

  const { jobs, productJobs } = deserialize(readFileSync(0));
  try {
    const device = await openDevice('cpu');
    const results = [];
    for (const { data, options } of jobs) {
      const { factor, info } = await choleskyEx(data, { ...options, device });
      results.push({ factor: factor.data, info: info.data });
    }
    const upload = (host) =>
      host && (host.bytes ? device.uploadWeights(host) : device.upload(host));
    const products = [];
    for (const { operands: hosts, options } of productJobs) {
      const [a, b, gate, residual] = await Promise.all(
        [hosts.a, hosts.b, hosts.gate, hosts.residual].map(upload),
      );
      const method = hosts.b.bytes ? 'linear' : 'matmul';
      const [alone, ...others] = [1, 3, 8].map((threads) => {
        configure({ threads });
        return device.scope(() => a[method](b, { ...options, gate, residual }).readSync());
      });
      const bytesOf = ({ data }) => Buffer.from(data.buffer, data.byteOffset, data.byteLength);
      const steady = others.every((other) => bytesOf(other).equals(bytesOf(alone)));
      products.push({ alone, steady });
    }
    process.stdout.write(serialize({ facts: device.facts, results, products }));
  } catch ({ code, message }) {
    process.stdout.write(serialize({ error: { code, message } }));
  }`;

/** Runs the jobs in a fresh process, and throws what that process caught. */
function runWith(
  variables: Record<string, string>,
  jobs: Job[] = [],
  productJobs: ProductJob[] = [],
): Reply {
  const reply = deserialize(
    execFileSync(process.execPath, ['--input-type=module', '--eval', PROGRAM], {
      cwd: fileURLToPath(new URL('../..', import.meta.url)),
      env: { ...process.env, BATCHLIN_SIMD: undefined, BATCHLIN_THREADS: undefined, ...variables },
      input: serialize({ jobs, productJobs }),
      maxBuffer: Infinity,
      timeout: 120_000,
    }),
  );
  if (reply.error) throw Object.assign(new Error(reply.error.message), reply.error);
  return reply;
}

function concatenate(parts: FloatArray[]): FloatArray {
  const { buffer } = new Uint8Array(Buffer.concat(parts.map(bytesOf)));
  return parts[0] instanceof Float32Array ? new Float32Array(buffer) : new Float64Array(buffer);
}

function nameOf({ data, options: { n, route = 'planned', upper } }: Job): string {
  const dtype = data instanceof Float32Array ? 'float32' : 'float64';
  return `${dtype} ${data.length / n ** 2}x${n} ${route} ${upper ? 'upper' : 'lower'}`;
}

/** The names of the jobs whose results differ in any bit. */
function differences(jobs: Job[], results: Result[], expected: Result[]): string[] {
  const same = (i: number, part: keyof Result): boolean =>
    bytesOf(results[i][part]).equals(bytesOf(expected[i][part]));
  return jobs.filter((_, i) => !same(i, 'factor') || !same(i, 'info')).map(nameOf);
}

/** A matrix that is positive definite only above its middle pivot, and the info that it earns. */
function indefinite(n: number, dtype: FloatType): { data: FloatArray; info: number } {
  const data = generate(contractFamilies.tridiagonal, 1, n, dtype);
  const middle = n >> 1;
  data[middle * n + middle] = -1;
  return { data, info: middle + 1 };
}

/** On both sides of each vector width, of the interleaved limit and of the panel's one block. */
const sizes = {
  interleaved: [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 32, 47, 64],
  panel: [1, 2, 3, 5, 8, 9, 16, 17, 33, 65, 100, 257],
};

/** Its diagonal runs from subnormal to huge, so that only some of the rows need scaling up. */
function wholeRange(dtype: FloatType): Recipe {
  const [decades, scale] = dtype === 'float32' ? [36, 1e-4] : [300, 1e-15];
  return { ...contractFamilies['kernel+1e-1'], decades, scale };
}

/** One matrix of every family, between two that fail. */
function verifyContract(simd: string, route: keyof typeof sizes, dtype: FloatType): void {
  const families = Object.entries({ ...allFamilies(dtype), wholeRange: wholeRange(dtype) });
  const cases = sizes[route].flatMap((n) => {
    const chosen = n > 100 ? families.filter(([name]) => /wholeRange|1e-4/.test(name)) : families;
    const bad = indefinite(n, dtype);
    const good = chosen.map(([, family]) => generate(family, 1, n, dtype));
    const data = concatenate([bad.data, ...good, bad.data]);
    const failing = { name: 'indefinite', info: bad.info };
    const matrices = [failing, ...chosen.map(([name]) => ({ name, info: 0 })), failing];
    return [false, true].map((upper) => ({
      job: { data, options: { n, route, upper } },
      matrices,
    }));
  });
  const jobs = cases.map(({ job }) => job);
  const { results } = runWith({ BATCHLIN_SIMD: simd }, jobs);
  const breaches = cases.flatMap(({ job, matrices }, i) => {
    const { n, upper } = job.options;
    const outcome = { info: results[i].info, ...inspect(job.data, results[i].factor, n, upper) };
    return matrices.flatMap(({ name, info }, b) => {
      const breach = breachOf(outcome, b, rhoBounds.full(n), info);
      return breach ? [`${nameOf(job)}, ${name}: ${breach}`] : [];
    });
  });
  expect(breaches).toEqual([]);
}

/** Three matrices that are cheap to make: ordinary, failing, and subnormal. */
function trio(n: number, dtype: FloatType): FloatArray[] {
  const family = contractFamilies['kernel+1e-1'];
  const tiny = { ...family, scale: allFamilies(dtype).denormal.scale };
  return [generate(family, 1, n, dtype), indefinite(n, dtype).data, generate(tiny, 1, n, dtype)];
}

/** `batch` items, taken from `items` in turn. */
function cycle<T>(items: T[], batch: number): T[] {
  return Array.from({ length: batch }, (_, b) => items[b % items.length]);
}

function verifyThreads(simd: string): void {
  // Matrices for each thread on both routes; one that all threads share, through more panels than
  // are kept packed at once; and a batch of which only the remainder is shared.
  const shapes = [
    [1001, 13],
    [40, 70],
    [1, 650],
    [5, 300],
  ];
  const jobs = floatTypes.flatMap((dtype) =>
    shapes.map(([batch, n]) => ({
      data: concatenate(cycle(trio(n, dtype), batch)),
      options: { n, upper: dtype === 'float64' },
    })),
  );
  const [alone, ...others] = [1, 3, 8].map((threads) => {
    const reply = runWith({ BATCHLIN_SIMD: simd, BATCHLIN_THREADS: String(threads) }, jobs);
    expect(reply.facts.threads).toBe(threads);
    return reply.results;
  });
  expect(alone.map(({ info }) => info[0])).toEqual(jobs.map(() => 0));
  for (const results of others) expect(differences(jobs, results, alone)).toEqual([]);
}

function verifyBatches(simd: string, dtype: FloatType): void {
  // Factors of 8 MiB or more are streamed past the cache.
  const streamed = Math.ceil(2 ** 23 / (31 * 31 * (dtype === 'float32' ? 4 : 8)));
  const shapes = [
    [37, 6],
    [35, 32],
    [streamed, 31],
    [7, 70],
    [4, 300],
  ];
  const batches: Job[] = [];
  const singles: Job[] = [];
  for (const [batch, n] of shapes) {
    const matrices = trio(n, dtype);
    batches.push({ data: concatenate(cycle(matrices, batch)), options: { n } });
    singles.push(...matrices.map((data) => ({ data, options: { n } })));
  }
  const variables = { BATCHLIN_SIMD: simd, BATCHLIN_THREADS: '3' };
  const { results } = runWith(variables, [...batches, ...singles]);
  const expected = shapes.map(([batch], i) => {
    const alone = cycle(results.slice(batches.length + 3 * i).slice(0, 3), batch);
    return {
      factor: concatenate(alone.map(({ factor }) => factor)),
      info: Int32Array.from(alone, ({ info }) => info[0]),
    };
  });
  expect(expected.map(({ info }) => info[0])).toEqual(shapes.map(() => 0));
  expect(differences(batches, results, expected)).toEqual([]);
}

interface ProductCase extends ProductJob {
  judge: (result: HostArray) => string | undefined;
}

function denseCase(name: string, product: Product, route?: MatmulRoute): ProductCase {
  const { a, b, gate, residual, ...options } = product;
  return {
    name,
    operands: {
      a: toHost(a),
      b: toHost(b),
      gate: gate && toHost(gate),
      residual: residual && toHost(residual),
    },
    options: { ...options, route },
    judge: (result) => faultOf(product, numbersOf(result)),
  };
}

/**
 * Batch, m, n and k, ragged at every vector width: interleaved; one patch and several; few rows
 * and few columns; and a k that is cut into spans. All but the first are shared among threads.
 */
const productShapes = [
  [37, 3, 5, 7],
  [1500, 6, 6, 6],
  [300, 16, 15, 16],
  [40, 17, 33, 19],
  [1, 201, 131, 300],
  [1, 3, 803, 261],
  [2, 211, 2, 531],
  [1, 2, 17, 33001],
];

/** Each shape in each layout, with the extra steps and the second operand's type in rotation. */
function denseCases(dtype: FloatType): ProductCase[] {
  const cases: ProductCase[] = [];
  for (const [batch, m, n, k] of productShapes) {
    for (const [transposeA, transposeB] of [0, 1, 2, 3].map((bits) => [bits > 1, bits % 2 > 0])) {
      const turn = cases.length;
      const type: ProductType = turn % 5 === 0 ? 'float16' : dtype;
      const a = values([batch, ...(transposeA ? [k, m] : [m, k])], dtype, turn + 1);
      const b = values([batch, ...(transposeB ? [n, k] : [k, n])], type, turn + 101);
      const extras = turn % 3 > 0 && {
        gate: values(a.shape, dtype, turn + 201, (random) => 3 * random),
        activation: turn % 3 === 1 ? ('silu' as const) : ('gelu' as const),
        residual: values([m, n], type, turn + 301),
        alpha: -0.75,
        beta: 1.1,
      };
      const name = `${a.shape.join('x')} by ${b.shape.join('x')}, turn ${turn}`;
      const route = Math.max(m, n, k) <= 16 ? 'interleaved' : 'panel';
      cases.push(denseCase(name, { a, b, transposeA, transposeB, ...extras }, route));
    }
  }
  return cases;
}

/** Equal terms, whose roundings all lean one way, through each kind of step. */
function constantCases(dtype: FloatType): ProductCase[] {
  return [256, 2047, 70000].flatMap((k) =>
    [1, 9].flatMap((m) =>
      [false, true].map((transposeB) => {
        const a = values([m, k], dtype, 1, () => 0.1);
        const b = values(transposeB ? [16, k] : [k, 16], dtype, 1, () => 0.7);
        return denseCase(`constant ${m}x${k} by ${b.shape.join('x')}`, { a, b, transposeB });
      }),
    ),
  );
}

/** With k = 1 nothing hides the activation's own error, from its far tail to the largest gates. */
function activationCase(dtype: FloatType): ProductCase {
  const reach = dtype === 'float32' ? 85 : 700;
  const gate = values([999, 1], dtype, 1, (random, row) => random * [1, reach, 1e37][row % 3]);
  const [a, b] = [gate.shape, [1, 1]].map((shape) => values(shape, dtype, 1, () => 1));
  return denseCase('silu alone', { a, b, gate });
}

/** Each format as dot products and as panels, over more than one step of either. */
function quantisedCases(): ProductCase[] {
  return quantizedTypes.flatMap((type) => {
    const [n, k] = [101, 4096 + layouts[type].weights];
    const b = randomBlocks(type, [n, k]);
    const weights = decodeBlocks(b);
    return [1, 5, 11].map((m) => {
      const x = randomArray([m, k], m, m === 5 ? 'float16' : 'float32');
      const extras = m > 5 && { gate: randomArray([m, k], 2), residual: randomArray([m, n], 3) };
      const expected = expectedProduct({ x, ...extras }, weights);
      return {
        name: `${type} with m = ${m}`,
        operands: { a: x, b, ...extras },
        options: {},
        judge: (result: HostArray) => breachOfBound(result, expected),
      };
    });
  });
}

/** The results meet their bounds on one thread, and have the same bits on more. */
function verifyProducts(simd: string, cases: ProductCase[]): void {
  const jobs = cases.map(({ name, operands, options }) => ({ name, operands, options }));
  const { products } = runWith({ BATCHLIN_SIMD: simd }, [], jobs);
  const faults = cases.flatMap(({ name, judge }, i) => {
    const { alone, steady } = products[i];
    const fault = steady ? judge(alone) : 'its bits depend on the threads';
    return fault ? [`${name}: ${fault}`] : [];
  });
  expect(faults).toEqual([]);
}

const levels = [process.arch === 'arm64' ? 'neon' : 'portable', 'avx2', 'avx512'];
const defaults = runWith({}).facts;
const widest = levels.indexOf(defaults.simd);

describeOn('cpu', 'SIMD levels', () => {
  // Every level gets the same cases, which take longer to make than to run.
  const made: Record<string, ProductCase[]> = {};
  for (const [rank, simd] of levels.entries()) {
    describe.skipIf(rank > widest)(simd, () => {
      for (const dtype of floatTypes) {
        for (const route of ['interleaved', 'panel'] as const) {
          test(`${route} meets the contract in ${dtype}`, () => verifyContract(simd, route, dtype));
        }
        test(`a ${dtype} matrix has the same bits in a batch`, () => verifyBatches(simd, dtype));
        test(`${dtype} matmul meets its bound, with the same bits on any threads`, () =>
          verifyProducts(
            simd,
            (made[dtype] ??= [
              ...denseCases(dtype),
              ...constantCases(dtype),
              activationCase(dtype),
            ]),
          ));
      }
      test('linear meets its bound, with the same bits on any threads', () =>
        verifyProducts(simd, (made.quantised ??= quantisedCases())));
      test('the bits do not depend on the threads', () => verifyThreads(simd));
    });
  }
});

describeOn('cpu', 'variables', () => {
  test.for(levels)('BATCHLIN_SIMD=%s is a cap', (simd) => {
    const expected = levels[Math.min(levels.indexOf(simd), widest)];
    expect(runWith({ BATCHLIN_SIMD: simd }).facts.simd).toBe(expected);
  });

  test('the defaults are a known level and no more threads than cores', () => {
    expect(levels).toContain(defaults.simd);
    expect(defaults.threads).toBeGreaterThanOrEqual(1);
    expect(defaults.threads).toBeLessThanOrEqual(cpus().length);
  });

  test('an empty variable counts as unset', () => {
    expect(runWith({ BATCHLIN_SIMD: '', BATCHLIN_THREADS: '' }).facts).toEqual(defaults);
  });

  test.for([
    ['BATCHLIN_SIMD', 'sse2', "'portable', 'avx2' or 'avx512'"],
    ['BATCHLIN_SIMD', 'AVX2', "'portable', 'avx2' or 'avx512'"],
    ['BATCHLIN_THREADS', '0', 'an integer from 1 to'],
    ['BATCHLIN_THREADS', '-2', 'an integer from 1 to'],
    ['BATCHLIN_THREADS', '1.5', 'an integer from 1 to'],
    ['BATCHLIN_THREADS', 'all', 'an integer from 1 to'],
    ['BATCHLIN_THREADS', '10000', 'an integer from 1 to'],
  ])('%s=%s is refused by name', ([name, value, expected]) => {
    expect(() => runWith({ [name]: value })).toThrow(
      expect.objectContaining({
        code: 'ERR_OPTION',
        message: expect.stringMatching(`${name}.*${expected}.*'${value}'`),
      }),
    );
  });

  test('the greatest BATCHLIN_THREADS is honoured', () => {
    expect(runWith({ BATCHLIN_THREADS: '9999' }).facts.threads).toBe(9999);
  });
});
