// Profiles a job that knows nothing of it: records the methods that it calls, then times each alone.
import { Device, Tensor } from 'batchlin';

import { type Own, owning } from '../owning.js';
import { type Step, timeCall } from './suite.js';

type Method = (this: unknown, ...args: unknown[]) => object;

interface Recorded {
  call: string;
  repeat: () => unknown;
}

function spell(value: unknown): string {
  if (value instanceof Tensor) return value.shape.join('x') || 'scalar';
  if (value instanceof Device) return 'device';
  if (typeof value === 'number') return String(Number(value.toPrecision(3)));
  if (!(value instanceof Object) || Array.isArray(value)) return JSON.stringify(value);
  const options = Object.entries(value).map(([key, option]) => `${key}: ${spell(option)}`);
  return `{ ${options.join(', ')} }`;
}

/** The calls that `run` itself makes, in order. Their results go to `own`. */
function record(run: () => unknown, own: Own): Recorded[] {
  const recorded: Recorded[] = [];
  const originals = [Tensor.prototype, Object.getPrototypeOf(Tensor.prototype) as object]
    .flatMap((owner) =>
      Object.entries(Object.getOwnPropertyDescriptors(owner))
        .filter(([name, { value }]) => name !== 'constructor' && typeof value === 'function')
        .map(([name]): [object, string] => [owner, name]),
    )
    .concat([[Device.prototype, 'randn']])
    .map(([owner, name]) => ({ owner, name, method: Reflect.get(owner, name) as Method }));
  let depth = 0;
  for (const { owner, name, method } of originals) {
    const recording: Method = function (...args) {
      const repeat = (): object => method.apply(this, args);
      if (depth > 0) return repeat();
      depth++;
      const result = repeat();
      depth--;
      const parts: unknown[] = result instanceof Tensor ? [result] : Object.values(result);
      for (const part of parts) if (part instanceof Tensor) own(part);
      recorded.push({ call: `${spell(this)}.${name}(${args.map(spell).join(', ')})`, repeat });
      return result;
    };
    Reflect.set(owner, name, recording);
  }
  try {
    run();
  } finally {
    for (const { owner, name, method } of originals) Reflect.set(owner, name, method);
  }
  return recorded;
}

/** Each step's device time, from a cold L2 cache. */
export function timeSteps(device: Device, run: () => unknown): Promise<Step[]> {
  return owning(async (own) => {
    const steps: Step[] = [];
    for (const { call, repeat } of record(run, own)) {
      steps.push({ call, microseconds: await timeCall(device, repeat) });
    }
    return steps;
  });
}
