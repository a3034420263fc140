// The soak's inputs and settings, each with a reference result that the oracle has accepted.
import {
  choleskyEx,
  type CholeskyOptions,
  type Device,
  type HostArray,
  pinned,
  type Precision,
  type Tensor,
} from 'batchlin';

import { breachOf, rhoBounds } from '../../test/support/contract.js';
import { contractFamilies, generate } from '../../test/support/families.js';
import { inspect } from '../../test/support/oracle.js';
import { planned, routes, takes } from '../../test/support/variants.js';
import { label, parseShapes, type Shape } from '../shapes.js';

const PRECISIONS: Precision[] = ['full', 'float32', 'float16', 'float8'];
const SMALL_SHAPES = parseShapes('1x1 7x3 33x8 5x16 1x32 9x23 3x33 2x64 1x130');
/** Several chunks, and several panels. */
const LARGE_SHAPES = parseShapes('2003x32 1x700');

type Matrices = HostArray<Float32Array>;
export type Settings = Pick<CholeskyOptions, 'upper' | 'precision' | 'route'>;

/** The same matrices in each kind of memory. */
interface Input extends Shape {
  plain: Matrices;
  pinned: Matrices;
  tensor: Tensor;
  /** What `info` must be. */
  info: Int32Array;
  /** The matrices that have no factor. */
  failing: number[];
}

export interface Case extends Input {
  name: string;
  settings: Settings;
  factor: Float32Array;
}

export interface Cases {
  small: Case[];
  large: Case[];
  /** Their references come from whichever device 'auto' picks. */
  auto: Case[];
}

async function makeInput(device: Device, { batch, n }: Shape, spoilt: boolean): Promise<Input> {
  const data = generate(contractFamilies['kernel+1e-1'], batch, n) as Float32Array;
  const info = new Int32Array(batch);
  const failing = spoilt ? [...new Set([batch >> 2, batch - 1])] : [];
  for (const b of failing) {
    const pivot = (b + (n >> 1)) % n;
    data[b * n * n + pivot * (n + 1)] = -1;
    info[b] = pivot + 1;
  }
  const plain = { data, shape: [batch, n, n] };
  const locked = await pinned(plain.shape, 'float32');
  locked.data.set(data);
  return { batch, n, plain, pinned: locked, tensor: await device.upload(plain), info, failing };
}

async function makeCase(device: Device | 'auto', input: Input, settings: Settings): Promise<Case> {
  const { plain, n, failing } = input;
  const name = `${label(input)} ${JSON.stringify({ ...settings, failing })}`;
  const { factor, info } = await choleskyEx(plain, { ...settings, device });
  const outcome = { info: info.data, ...inspect(plain.data, factor.data, n, settings.upper) };
  const { precision = 'full' } = settings;
  const bound = rhoBounds[precision](n);
  input.info.forEach((expected, b) => {
    const breach = breachOf(outcome, b, bound, expected);
    if (breach) throw new Error(`The reference of ${name} is wrong in matrix ${b}: ${breach}`);
  });
  return { ...input, name, settings, factor: factor.data };
}

function everySetting(device: Device, n: number): Settings[] {
  return [planned, ...routes[device.kind]]
    .filter((variant) => takes(variant, n))
    .flatMap(({ route }) =>
      PRECISIONS.flatMap((precision) =>
        [false, true].map((upper) => ({ route, precision, upper })),
      ),
    );
}

export async function makeCases(device: Device): Promise<Cases> {
  const cases: Cases = { small: [], large: [], auto: [] };
  for (const spoilt of [false, true]) {
    for (const shape of SMALL_SHAPES) {
      const input = await makeInput(device, shape, spoilt);
      // Most calls are to succeed, so spoilt inputs get only some of the settings.
      const settings = everySetting(device, shape.n).filter((_, i) => !spoilt || i % 3 === 0);
      for (const one of settings) cases.small.push(await makeCase(device, input, one));
      cases.auto.push(await makeCase('auto', input, { upper: spoilt }));
    }
    for (const shape of LARGE_SHAPES) {
      const input = await makeInput(device, shape, spoilt);
      cases.large.push(await makeCase(device, input, { upper: spoilt }));
    }
  }
  return cases;
}
