// One sample of one operation on one device, and each way to call it through the public interface.
import { expect, onTestFinished } from 'vitest';

import * as batchlin from '../../lib/index.js';
import { openDevice, Tensor, type Device, type HostArray } from '../../lib/index.js';
import { expectSameBits } from './batches.js';
import type { DeviceId } from './devices.js';
import { countOf } from './elements.js';
import { dtypeOf, type Feature, type Recipe, type Row, type Sample } from './row.js';

export type Results<T = HostArray | Tensor> = Record<string, T>;
/** Operands and options by name, which replace or join those of the sample. */
export type Changes = Record<string, unknown>;

type Callables = Record<string, (...args: unknown[]) => unknown>;

const ARRAYS = {
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int32: Int32Array,
  bytes: Uint8Array,
};

export function has(row: Row, ...features: Feature[]): boolean {
  return !features.some((feature) => row.lacks?.includes(feature));
}

export function mapValues<T, U>(
  values: Record<string, T>,
  change: (value: T, name: string) => U,
): Record<string, U> {
  return Object.fromEntries(Object.entries(values).map(([name, v]) => [name, change(v, name)]));
}

export function sampleOf(row: Row, recipe: Partial<Recipe> = {}): Sample {
  return row.sample({ batch: [3], n: 8, dtype: row.dtypes[0], variant: 0, seed: 1, ...recipe });
}

/** The result that a ring takes: the largest, and of equals the first. */
export function lentOf({ results }: Sample): string {
  const sizes = Object.values(results).map(({ shape }) => countOf(shape));
  return Object.keys(results)[sizes.indexOf(Math.max(...sizes))];
}

export function onHost(result: HostArray | Tensor): HostArray {
  return result instanceof Tensor ? result.readSync() : result;
}

export function expectSame(actual: Results, expected: Results): void {
  expect(Object.keys(actual).sort()).toEqual(Object.keys(expected).sort());
  for (const name of Object.keys(expected)) {
    const [ours, theirs] = [onHost(actual[name]), onHost(expected[name])];
    expect(dtypeOf(ours), name).toBe(dtypeOf(theirs));
    expectSameBits(ours, theirs);
  }
}

/** It owns the tensors and weights that it makes and that its calls return. */
export class Trial {
  /** The names of the results, and of the first operand. */
  readonly names: string[];
  readonly first: string;
  #weights: Changes;
  readonly #owned: { dispose(): void }[] = [];

  constructor(
    readonly row: Row,
    readonly device: Device,
    readonly sample: Sample,
  ) {
    this.names = Object.keys(sample.results);
    [this.first] = Object.keys(sample.operands);
    this.#weights = sample.weights ?? {};
  }

  /** One that ends with the running test. */
  static async open(row: Row, id: DeviceId, recipe?: Partial<Recipe>): Promise<Trial> {
    const trial = new Trial(row, await openDevice(id), sampleOf(row, recipe));
    onTestFinished(() => trial[Symbol.dispose]());
    return trial;
  }

  async call(changes?: Changes): Promise<Results> {
    return this.#named(await this.start(changes));
  }

  /** The function's own promise. */
  start(changes?: Changes): unknown {
    const args = this.#arguments({ device: this.device, ...changes });
    return (batchlin as unknown as Callables)[this.row.name](...args);
  }

  callSync(changes?: Changes): Results {
    const args = this.#arguments({ device: this.device, ...changes });
    return this.#named((batchlin as unknown as Callables)[`${this.row.name}Sync`](...args));
  }

  /** The method. `changes` holds a tensor for each operand. */
  queue(changes: Changes): Results<Tensor> {
    const [self, ...args] = this.#arguments(changes);
    return this.#named((self as Callables)[this.row.name](...args)) as Results<Tensor>;
  }

  /** The results of the plainest call that the row has, for its own operands or for others. */
  async plain(operands = this.sample.operands): Promise<Results<HostArray>> {
    if (has(this.row, 'function')) return (await this.call(operands)) as Results<HostArray>;
    return mapValues(this.queue(await this.upload(operands)), onHost);
  }

  async upload(arrays = this.sample.operands): Promise<Results<Tensor>> {
    const tensors: Results<Tensor> = {};
    for (const [name, array] of Object.entries(arrays)) {
      tensors[name] = this.own(await this.device.upload(array));
    }
    return tensors;
  }

  /** Later calls use resident weights, as a method must. Those may be planned otherwise. */
  async uploadWeights(): Promise<this> {
    const uploaded: Changes = {};
    for (const [name, host] of Object.entries(this.sample.weights ?? {})) {
      uploaded[name] = this.own(await this.device.uploadWeights(host));
    }
    this.#weights = uploaded;
    return this;
  }

  /** Host memory, full of sevens, for each result that `out` has a place for. */
  places(): Results<HostArray> {
    const wanted = this.names.filter((name) => !this.row.placeless?.includes(name));
    const arrays = wanted.map((name) => {
      const { shape, dtype } = this.sample.results[name];
      return [name, { data: new ARRAYS[dtype](countOf(shape)).fill(7), shape }];
    });
    return Object.fromEntries(arrays) as Results<HostArray>;
  }

  /** The option `out` that names these places. */
  out(places: Record<string, unknown>): unknown {
    if (this.names.length > 1) return places;
    const [place] = Object.values(places) as HostArray[];
    return this.sample.results[this.names[0]].dtype === 'bytes' ? (place.data ?? place) : place;
  }

  judge(found: Results): void {
    const results = mapValues(found, onHost);
    const described = mapValues(results, (array) => ({
      shape: array.shape,
      dtype: dtypeOf(array),
    }));
    expect(described).toEqual(this.sample.results);
    for (const { data, shape } of Object.values(results)) expect(data.length).toBe(countOf(shape));
    if (results.info) {
      const { data } = results.info;
      expect(data.findIndex((info, at) => info !== (this.sample.info?.[at] ?? 0))).toBe(-1);
    }
    if (results[this.names[0]].data.length > 0) this.row.judge(this.sample, results);
  }

  own<T extends { dispose(): void }>(thing: T): T {
    this.#owned.push(thing);
    return thing;
  }

  [Symbol.dispose](): void {
    for (const thing of this.#owned.splice(0)) thing.dispose();
  }

  #arguments(changes: Changes): unknown[] {
    const { operands, settings } = this.sample;
    return this.row.arrange({ ...operands, ...this.#weights, ...settings, ...changes });
  }

  #named(returned: unknown): Results {
    const { bytes } = returned as { bytes?: unknown };
    const bare = bytes instanceof Uint8Array ? { data: bytes, shape: [bytes.length] } : returned;
    const results = (this.names.length > 1 ? returned : { [this.names[0]]: bare }) as Results;
    for (const result of Object.values(results)) if (result instanceof Tensor) this.own(result);
    return results;
  }
}
