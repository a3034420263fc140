// The switches that take routes away: each call runs both ways, within one bound.
//
// The CPU has none of those routes, so there the bits must not change.
import { expect, test } from 'vitest';

import { cholesky, choleskyInverse, dequantize, explain, linear, matmul } from '../../lib/index.js';
import { feedForward, moeFeedForward, openDevice, quantize, solveSpd } from '../../lib/index.js';
import type { HostArray, Switches } from '../../lib/index.js';
import { rhoBound } from '../support/contract.js';
import { describeDevices, floatTypes } from '../support/devices.js';
import { contractFamilies, generate } from '../support/families.js';
import { disposeAll, SampleLayer, type WeightsType } from '../support/layer-oracle.js';
import { sameBits } from '../support/linear-lab.js';
import { breachOfBound, expectedProduct, randomArray } from '../support/linear-oracle.js';
import { worstRho, type FloatArray, type FloatType } from '../support/oracle.js';
import { faultOf, type Values } from '../support/product-oracle.js';
import {
  BACKWARD_BOUND,
  backwardError,
  identity,
  sides,
  type Dense,
} from '../support/solve-oracle.js';
import { under } from '../support/switched.js';

type Changes = Partial<Switches>;

const NO_TENSOR_CORES = { tensorCores: false };
const NO_COOPERATION = { cooperative: false };
const NO_FUSION = { fusion: false };
const NEITHER = { ...NO_TENSOR_CORES, ...NO_COOPERATION };

function covariances(batch: number, n: number, dtype: FloatType): Dense {
  return { data: generate(contractFamilies.covariance, batch, n, dtype), shape: [batch, n, n] };
}

describeDevices('switches of routes', (device) => {
  /** `route` is the GPU's under `changes`. */
  async function bothWays(
    changes: Changes,
    route: string,
    explained: () => Promise<{ route: string; reason: string }>,
    call: () => Promise<HostArray>,
  ): Promise<HostArray[]> {
    const results = [await call(), await under(changes, call)];
    const switched = await under(changes, explained);
    if (device === 'cuda') {
      expect(switched.route).toBe(route);
      expect(switched.reason).toContain('switch is off');
    } else {
      expect(switched).toEqual(await explained());
      expect(sameBits(results[0], results[1])).toBe(true);
    }
    return results;
  }

  for (const dtype of floatTypes) {
    test.for([
      [NO_TENSOR_CORES, 50, 'warp'],
      [NO_TENSOR_CORES, 65, 'mcta'],
      [NO_TENSOR_CORES, 333, 'mcta'],
      [NO_COOPERATION, 333, 'block'],
      [NEITHER, 333, 'block'],
    ] as const)(`cholesky in ${dtype} under %o at n = %i`, async ([changes, n, route]) => {
      const a = covariances(2, n, dtype);
      const upper = n === 65;
      const explained = () => explain('cholesky', { shape: a.shape, dtype, device });
      const call = () => cholesky(a, { device, upper });
      for (const { data } of await bothWays(changes, route, explained, call)) {
        const rho = worstRho(a.data, data as FloatArray, n, upper);
        expect(rho).toBeLessThanOrEqual(rhoBound(dtype, 'full', n));
      }
    });

    test.for([
      [NO_TENSOR_CORES, 150, 9, 'vector'],
      [NO_FUSION, 12, 2, 'small'],
    ] as const)(`solveSpd in ${dtype} under %o`, async ([changes, n, k, route]) => {
      const [a, b] = [covariances(3, n, dtype), sides([3, n, k], dtype)];
      const shapes = { shape: a.shape, otherShape: b.shape };
      const explained = () => explain('solveSpd', { ...shapes, dtype, device });
      for (const x of await bothWays(changes, route, explained, () => solveSpd(a, b, { device }))) {
        expect(backwardError('symmetric', a, b, x as Dense)).toBeLessThanOrEqual(BACKWARD_BOUND);
      }
    });

    test(`choleskyInverse in ${dtype} without tensor cores`, async () => {
      const factor = (await cholesky(covariances(2, 70, dtype), { device })) as Dense;
      const explained = () => explain('choleskyInverse', { shape: factor.shape, dtype, device });
      const call = () => choleskyInverse(factor, { device });
      for (const x of await bothWays(NO_TENSOR_CORES, 'vector', explained, call)) {
        const error = backwardError('factored', factor, identity(70), x as Dense);
        expect(error).toBeLessThanOrEqual(BACKWARD_BOUND);
      }
    });

    test.for([false, true])(`matmul in ${dtype} without tensor cores, gate %s`, async (gated) => {
      const [a, b] = [sides([450, 401], dtype, 1), sides([401, 390], dtype, 2)];
      const gate = gated ? sides(a.shape as number[], dtype, 3) : undefined;
      const activation = gate && 'silu';
      const shapes = { shape: a.shape, otherShape: b.shape };
      const explained = () => explain('matmul', { ...shapes, dtype, device });
      const call = () => matmul(a, b, { gate, activation, device });
      const valuesOf = ({ data, shape }: Dense): Values => {
        return { data: new Float64Array(data), shape: [...shape], dtype };
      };
      const product = { a: valuesOf(a), b: valuesOf(b), gate: gate && valuesOf(gate) };
      for (const { data } of await bothWays(NO_TENSOR_CORES, 'plain', explained, call)) {
        expect(faultOf({ ...product, activation }, new Float64Array(data))).toBeUndefined();
      }
    });
  }

  test.for([
    [NO_TENSOR_CORES, 1, 'naive'],
    [NO_TENSOR_CORES, 20, 'naive'],
    [NO_COOPERATION, 1, 'tensor'],
    [{ cublasLt: false }, 256, 'tensor'],
  ] as const)('linear under %o with %i rows', async ([changes, m, route], { skip }) => {
    const opened = await openDevice(device);
    if ('cublasLt' in changes && device === 'cuda' && !opened.facts.cublasLt) skip('no cuBLASLt');
    const blocks = await quantize(randomArray([72, 512], 1), 'Q8_0');
    const weights = await opened.uploadWeights(blocks, { promote: 'float16' });
    const x = randomArray([m, 512], 2);
    const expected = expectedProduct({ x }, (await dequantize(blocks)).data);
    const explained = () => explain('linear', { shape: x.shape, weights });
    for (const y of await bothWays(changes, route, explained, () => linear(x, weights))) {
      expect(breachOfBound(y, expected)).toBeUndefined();
    }
    weights.dispose();
  });

  for (const type of ['Q8_0', 'float16'] satisfies WeightsType[]) {
    test.for([
      [NO_TENSOR_CORES, 1, 'naive'],
      [NO_TENSOR_CORES, 20, 'naive'],
      [NO_COOPERATION, 1, 'tensor'],
      [NO_FUSION, 1, 'gemv'],
      [NO_FUSION, 20, 'tensor'],
    ] as const)(`${type} experts under %o with %i tokens`, async ([changes, tokens, route]) => {
      const layer = new SampleLayer({
        types: [type, type, type],
        sizes: [256, 96, 40],
        experts: 4,
      });
      const stacks = await layer.upload(await openDevice(device));
      const [x, routing] = [layer.tokens([tokens]), layer.routing(tokens, 2)];
      const explained = () => explain('moeFeedForward', { shape: x.shape, topK: 2, ...stacks });
      const call = () => moeFeedForward(x, routing, { ...stacks, activation: 'silu' });
      const fused = (await under(changes, explained)).plan.fused;
      expect(fused).toBe(device === 'cpu' || changes !== NO_FUSION);
      for (const y of await bothWays(changes, route, explained, call)) {
        expect(breachOfBound(y, layer.expected({ x, routing }))).toBeUndefined();
      }
      disposeAll(stacks);
    });

    test.for([1, 20])(`${type} feedForward, unfused, with %i tokens`, async (tokens) => {
      const layer = new SampleLayer({ types: [type, type, type], sizes: [256, 96, 40] });
      const weights = await layer.upload(await openDevice(device));
      const x = layer.tokens([tokens]);
      const explained = () => explain('feedForward', { shape: x.shape, ...weights });
      const call = () => feedForward(x, { ...weights, activation: 'silu' });
      expect((await explained()).plan.fused).toBe(true);
      const apart = await under(NO_FUSION, explained);
      expect(apart.plan.fused).toBe(false);
      expect(apart.reason).toContain('the fusion switch is off');
      expect(sameBits(await under(NO_FUSION, call), await call())).toBe(true);
      for (const changes of [NO_FUSION, NO_TENSOR_CORES]) {
        expect(breachOfBound(await under(changes, call), layer.expected({ x }))).toBeUndefined();
      }
      disposeAll(weights);
    });
  }

  test('weights uploaded without cublasLt have no copy, and work once it is back', async () => {
    const opened = await openDevice(device);
    const blocks = await quantize(randomArray([72, 512], 1), 'Q8_0');
    const upload = () => opened.uploadWeights(blocks, { promote: 'float16' });
    const [bare, plain] = [
      await under({ cublasLt: false }, upload),
      await opened.uploadWeights(blocks),
    ];
    const x = randomArray([256, 512], 2);
    expect((await explain('linear', { shape: x.shape, weights: bare })).plan.cublasLt).toBe(false);
    expect(sameBits(await linear(x, bare), await linear(x, plain))).toBe(true);
    for (const weights of [bare, plain]) weights.dispose();
  });
});
