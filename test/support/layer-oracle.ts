// Gated layers and the router in float64, and weights to try them with.
import type { Device, HostArray, QuantizedArray, QuantizedType } from '../../lib/index.js';
import type { Dtype, Tensor, Weights, WeightsOptions } from '../../lib/index.js';
import { decodeBlocks, randomBlocks } from './blocks.js';
import { seededUniform } from './families.js';
import { randomArray, valuesOf, type Expected } from './linear-oracle.js';
import { activations, indexIn } from './product-oracle.js';
import { dtypeOf } from './row.js';

export type WeightsType = QuantizedType | 'float32' | 'float16';
export type HostWeights = QuantizedArray | HostArray;

export interface Matrices<W> {
  gate?: W;
  up?: W;
  gateUp?: W;
  down: W;
}

export interface LayerSpec {
  /** Of gate, up and down; or of gateUp and down. */
  types: WeightsType[];
  sizes: [inputs: number, width: number, outputs: number];
  /** Makes stacks. */
  experts?: number;
}

export interface HostRouting {
  ids: HostArray<Int32Array>;
  weights: HostArray;
}

export interface LayerInputs {
  x: HostArray;
  activation?: 'silu' | 'gelu';
  routing?: HostRouting;
  expertScale?: HostArray;
  residual?: HostArray;
}

function randomWeights(type: WeightsType, shape: number[], seed: number): HostWeights {
  if (type === 'float32' || type === 'float16') return randomArray(shape, seed, type, () => 0.1);
  return randomBlocks(type, shape, seed);
}

function dot(
  a: ArrayLike<number>,
  aFrom: number,
  b: ArrayLike<number>,
  bFrom: number,
  k: number,
): number {
  let sum = 0;
  for (let c = 0; c < k; c++) sum += a[aFrom + c] * b[bFrom + c];
  return sum;
}

export class SampleLayer {
  readonly spec: LayerSpec;
  readonly host: Matrices<HostWeights>;
  readonly #values: (Float32Array | Float64Array)[];

  constructor(spec: LayerSpec) {
    const { types, sizes, experts } = (this.spec = spec);
    const [inputs, width, outputs] = sizes;
    const apart = types.length === 3;
    const made = types.map((type, at) => {
      const matrix =
        at === types.length - 1 ? [outputs, width] : [apart ? width : 2 * width, inputs];
      return randomWeights(type, experts ? [experts, ...matrix] : matrix, 11 + at);
    });
    this.host = apart
      ? { gate: made[0], up: made[1], down: made[2] }
      : { gateUp: made[0], down: made[1] };
    this.#values = made.map((each) => ('bytes' in each ? decodeBlocks(each) : valuesOf(each)));
  }

  async upload(device: Device, options?: WeightsOptions): Promise<Matrices<Weights>> {
    const uploaded: Record<string, Weights> = {};
    for (const [name, host] of Object.entries<HostWeights>({ ...this.host })) {
      uploaded[name] = await device.uploadWeights(host, options);
    }
    return { ...uploaded, down: uploaded.down };
  }

  /** Tokens of a size that puts the gate where its activation bends. */
  tokens(leading: number[], dtype: 'float32' | 'float16' = 'float32', seed = 5): HostArray {
    const [[inputs], [gate]] = [this.spec.sizes, this.#values];
    const size = 3 / Math.sqrt((dot(gate, 0, gate, 0, gate.length) / gate.length) * inputs);
    return randomArray([...leading, inputs], seed, dtype, () => size);
  }

  /** `idOf` is random by default, so a token may name an expert twice. */
  routing(
    tokens: number,
    topK: number,
    idOf?: (token: number, choice: number) => number,
  ): HostRouting {
    const uniform = seededUniform(tokens);
    const pick = idOf ?? (() => Math.floor(uniform() * (this.spec.experts ?? 1)));
    const data = new Int32Array(tokens * topK).map((_, at) =>
      pick(Math.floor(at / topK), at % topK),
    );
    const factors = new Float32Array(data.length).map(() => (0.5 + uniform()) / topK);
    return {
      ids: { data, shape: [tokens, topK] },
      weights: { data: factors, shape: [tokens, topK] },
    };
  }

  /** An output's energy is the sum of the squares of all terms of its last products. */
  expected({ x, activation = 'silu', routing, expertScale, residual }: LayerInputs): Expected {
    const [inputs, width, n] = this.spec.sizes;
    const fused = this.#values.length === 2;
    const [gate, up, down] = fused ? [this.#values[0], ...this.#values] : this.#values;
    const rows = valuesOf(x);
    const [tokens, topK] = [rows.length / inputs, routing?.ids.shape.at(-1) ?? 1];
    const [values, energies] = [new Float64Array(tokens * n), new Float64Array(tokens * n)];
    const hidden = new Float64Array(width);
    for (let choice = 0; choice < tokens * topK; choice++) {
      const [token, id] = [Math.floor(choice / topK), routing?.ids.data[choice] ?? 0];
      const factor = (routing?.weights.data[choice] ?? 1) * (expertScale?.data[id] ?? 1);
      const top = id * (fused ? 2 * width : width);
      for (let j = 0; j < width; j++) {
        const g = dot(rows, token * inputs, gate, (top + j) * inputs, inputs);
        const u = dot(rows, token * inputs, up, (top + j + (fused ? width : 0)) * inputs, inputs);
        hidden[j] = factor * activations[activation](g) * u;
      }
      for (let i = 0; i < n; i++) {
        for (let j = 0; j < width; j++) {
          const term = hidden[j] * down[(id * n + i) * width + j];
          values[token * n + i] += term;
          energies[token * n + i] += term * term;
        }
      }
    }
    if (residual) {
      const [added, shape] = [valuesOf(residual), [...x.shape.slice(0, -1), n]];
      values.forEach((_, at) => (values[at] += added[indexIn(residual.shape, shape, at)]));
    }
    return { n, values, energies };
  }
}

export function disposeAll(owners: object): void {
  for (const each of Object.values(owners) as (Weights | Tensor | undefined)[]) each?.dispose();
}

/** A tensor that starts one element into its memory. */
export async function uploadUnaligned(device: Device, host: HostArray): Promise<Tensor> {
  const dtype = dtypeOf(host) as Dtype;
  const tensor = device.scope(() =>
    device
      .zeros([1 + host.data.length], { dtype })
      .slice(1)
      .reshape(host.shape),
  );
  await tensor.write(host);
  return tensor;
}

/** For each token, those of all experts. */
export function routerScores(
  x: HostArray,
  router: HostArray,
  eps = 1e-6,
  scale?: HostArray,
): number[][] {
  const [experts, d] = router.shape;
  const [rows, matrix, factors] = [valuesOf(x), valuesOf(router), scale && valuesOf(scale)];
  return Array.from({ length: rows.length / d }, (_, token) => {
    const row = rows.subarray(token * d, (token + 1) * d);
    const size = Math.sqrt(dot(row, 0, row, 0, d) / d + eps);
    const v = row.map((value, c) => (value / size / Math.sqrt(d)) * (factors?.[c] ?? 1));
    return Array.from({ length: experts }, (_, expert) => dot(v, 0, matrix, expert * d, d));
  });
}
