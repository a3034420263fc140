// The tensor methods against the values that expected.py took from NumPy and SciPy.
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';

import { openDevice, type Device, type Dtype, type Tensor } from '../../lib/index.js';
import { expectClose, type Plain, putShifted, valuesOf } from '../support/arrays.js';
import { describeDevices } from '../support/devices.js';

interface Recorded {
  int32: boolean;
  shape: number[];
  values: (number | string)[];
}

interface Case extends Recorded {
  /** The input whose method it is, or else it is the device's. */
  on: string | null;
  method: string;
  args: unknown[];
  exact: boolean;
}

const { inputs, cases } = JSON.parse(
  readFileSync(new URL('expected.json', import.meta.url), 'utf8'),
) as { inputs: (Recorded & { name: string })[]; cases: Case[] };

const CREATORS = ['ones', 'full', 'arange', 'rand'];

function plainOf({ shape, values }: Recorded): Plain {
  return { shape, values: values.map((value) => Number(String(value).replace('inf', 'Infinity'))) };
}

describeDevices('as in NumPy', (id) => {
  let device: Device;
  const tensors = new Map<Dtype, Record<string, Tensor>>();
  beforeAll(async () => {
    device = await openDevice(id);
    for (const dtype of ['float16', 'float32', 'float64'] as const) {
      const named: Record<string, Tensor> = {};
      for (const input of inputs) {
        const own = input.int32 ? 'int32' : dtype;
        named[`$${input.name}`] = await putShifted(device, plainOf(input), own, 1);
      }
      tensors.set(dtype, named);
    }
  });

  function call({ on, method, args }: Case, dtype: Dtype): Tensor {
    const named = tensors.get(dtype)!;
    const resolve = (arg: unknown): unknown =>
      Array.isArray(arg) ? arg.map(resolve) : typeof arg === 'string' ? named[arg] : arg;
    const given = args.map(resolve);
    if (CREATORS.includes(method)) given.push({ dtype, ...(given.pop() as object) });
    const self = on === null ? device : named[`$${on}`];
    return (self as never as Record<string, (...args: unknown[]) => Tensor>)[method](...given);
  }

  test.each([...new Set(cases.map(({ method }) => method))])('%s', (method) => {
    for (const one of cases.filter((other) => other.method === method)) {
      for (const dtype of tensors.keys()) {
        const result = call(one, dtype);
        const own = one.on === 'counts' ? 'float64' : method === 'rand' ? 'float16' : dtype;
        expect(result.dtype, JSON.stringify(one.args)).toBe(one.int32 ? 'int32' : own);
        // The exponential of gelu magnifies the rounding of its argument, which reaches -11.
        const epsilons = one.exact ? 0 : dtype === 'float16' ? 1 : method === 'gelu' ? 16 : 4;
        expectClose(result, plainOf(one), epsilons, result.dtype === 'float16' ? 2 ** -14 : 0);
      }
    }
  });

  test('a graph of them all replays with the same bits', async () => {
    const all = () => cases.map((one) => call(one, 'float32'));
    using graph = device.capture(all);
    await graph.replay();
    expect(graph.outputs.map(valuesOf)).toEqual(all().map(valuesOf));
  });
});
