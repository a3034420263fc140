// Finds and opens devices, and decides which one a call on host data gets.
import { Device } from './device.js';
import { BatchlinError, describe, invalid } from './errors.js';
import type { Preference } from './plan/placement.js';
import type { DeviceFacts } from './plan/types.js';
import { postFor } from './runtime/capture.js';
import { Queue, type Request } from './runtime/queue.js';
import { runAsync, type Steps } from './runtime/steps.js';
import { config, DEFAULT_SWITCHES, DEVICE_ID, onSwitches, switches } from './switches.js';
import type { Switches } from './switches.js';

/** 'auto', 'cpu', 'cuda' (the same as 'cuda:0') or 'cuda:N'. */
export type DeviceId = 'auto' | 'cpu' | 'cuda' | (string & {});
export type DeviceOption = DeviceId | Device | readonly (DeviceId | Device)[];

export interface Placement {
  /** Each device that takes a shard, in order. One may come several times. */
  readonly devices: readonly Device[];
  /** Why 'auto' came to this device. */
  readonly why?: string;
}

interface Opening {
  readonly queue: Queue;
  readonly request: Request;
}

const FIRST_GPU = 'cuda:0';
/** Each mention of a device in a list costs a thread and staging memory. */
const MOST_SHARDS = 64;
const openings = new Map<string, Opening>();
/** Each queue whose back end has started, with the id of its device. */
const started = new Map<Queue, string>();
const opened = new Map<string, Device>();
/** Once 'auto' has fallen back it stays on the CPU, so that equal calls give equal bits. */
const whyNoCard = new Map<string, string>();

function isNoDevice(error: unknown): error is BatchlinError {
  return error instanceof BatchlinError && error.code === 'ERR_NO_DEVICE';
}

function beginOpening(id: string): Opening {
  // A program may set BATCHLIN_THREADS at any time before it first uses the CPU.
  if (id === 'cpu') config();
  const ordinal = id === 'cpu' ? -1 : Number(id.split(':')[1]);
  const queue = new Queue(id !== 'cpu');
  return { queue, request: queue.request((native) => native.open(ordinal)) };
}

function factsOf(id: string, queue: Queue): DeviceFacts {
  const kind = id === 'cpu' ? 'cpu' : 'cuda';
  const [found] = queue.native.facts();
  const wanted = switches().threads;
  const threads = kind === 'cpu' && wanted !== 'auto' ? wanted : found.threads;
  return Object.freeze({ id, kind, ...found, threads });
}

/** Tells a back end of the switches that it keeps itself, in call order. */
function impose(queue: Queue, id: string, now: Switches, before: Switches): void {
  if (now.memoryLimit !== before.memoryLimit) {
    queue.post((native, reported) => native.limitMemory(reported, now.memoryLimit));
  }
  if (id === 'cpu' && now.threads !== before.threads) {
    const { threads } = factsOf(id, queue);
    queue.post((native, reported) => native.setThreads(reported, threads));
  }
}

onSwitches((now, before) => {
  // A graph must not record these.
  for (const [queue, id] of started) postFor(undefined, () => impose(queue, id, now, before));
  const cpu = opened.get('cpu');
  if (cpu && now.threads !== before.threads) cpu.refresh(factsOf('cpu', cpu.queue));
});

/** The device's queue of this index, once its back end has started. */
function* connect(id: string, index: number): Steps<Queue> {
  const key = `${id}/${index}`;
  const opening = openings.get(key) ?? beginOpening(id);
  openings.set(key, opening);
  try {
    yield* opening.request.value();
    if (!started.has(opening.queue)) impose(opening.queue, id, switches(), DEFAULT_SWITCHES);
    started.set(opening.queue, id);
    return opening.queue;
  } catch (error) {
    // Forgotten, so that the next call tries again.
    if (openings.get(key) === opening) openings.delete(key);
    opening.queue.close();
    throw error;
  }
}

/** The device may be lost. */
function* find(id: string): Steps<Device> {
  const known = opened.get(id);
  if (known) return known;
  const queue = yield* connect(id, 0);
  const device = opened.get(id) ?? new Device(factsOf(id, queue), queue);
  opened.set(id, device);
  return device;
}

function* open(id: string): Steps<Device> {
  const device = yield* find(id);
  const { loss } = device;
  if (loss !== undefined) throw new BatchlinError('ERR_DEVICE_LOST', loss);
  return device;
}

export function openCpu(): Steps<Device> {
  return open('cpu');
}

/** A queue for each entry: a device's own at its first mention, and a further one at each other. */
export function* queuesOf(devices: readonly Device[]): Steps<Queue[]> {
  const queues: Queue[] = [];
  for (const [at, device] of devices.entries()) {
    let index = 0;
    for (let earlier = 0; earlier < at; earlier++) if (devices[earlier] === device) index++;
    queues.push((device.queues[index] ??= yield* connect(device.id, index)));
  }
  return queues;
}

function* onCpu(why: string): Steps<Placement> {
  return { devices: [yield* open('cpu')], why };
}

/** The card that 'auto' may come to. */
function autoCard(): string {
  const { device } = switches();
  return device.startsWith('cuda:') ? device : FIRST_GPU;
}

/** What the device switch decides, unless it is 'auto' itself. */
function switched(): Pick<Preference, 'kind' | 'why'> | undefined {
  const { device } = switches();
  if (device === 'auto') return undefined;
  return { kind: device === 'cpu' ? 'cpu' : 'cuda', why: `The device switch is '${device}'.` };
}

function* cardOrCpu(why?: string): Steps<Placement> {
  const card = autoCard();
  let failure = whyNoCard.get(card);
  if (failure === undefined) {
    try {
      return { devices: [yield* open(card)], why };
    } catch (error) {
      if (!(error instanceof BatchlinError) || error.code === 'ERR_ADDON') throw error;
      whyNoCard.set(card, (failure = error.message));
    }
  }
  const asked = switched();
  return yield* onCpu(asked ? `${asked.why} ${failure}` : failure);
}

/** 'auto', or the id of one device. */
function checkDeviceId(value: unknown): string {
  if (value === undefined) return 'auto';
  if (value instanceof Device) return value.id;
  if (value === 'cuda') return FIRST_GPU;
  if (typeof value === 'string' && DEVICE_ID.test(value)) return value;
  const expected = "'auto', 'cpu', 'cuda', 'cuda:N' or a Device";
  throw invalid('ERR_OPTION', 'device', expected, describe(value));
}

/** ['auto'], or the ids of devices of one kind. */
function checkDeviceList(value: unknown): string[] {
  if (!Array.isArray(value)) return [checkDeviceId(value)];
  if (value.length === 0 || value.length > MOST_SHARDS) {
    throw invalid('ERR_OPTION', 'device', `a list of 1 to ${MOST_SHARDS}`, describe(value));
  }
  const ids = Array.from(value, checkDeviceId);
  const oneKind = ids.every((id) => id === 'cpu') || ids.every((id) => id.startsWith('cuda'));
  if (oneKind || ids.length === 1) return ids;
  const expected = 'a list of named devices of one kind, so that all shards have the same bits';
  throw invalid('ERR_OPTION', 'device', expected, `[${ids.map(describe).join(', ')}]`);
}

/** For what cannot be sharded: 'auto', or the id of one device. */
function checkDeviceOption(value: unknown): string {
  const ids = checkDeviceList(value);
  if (ids.length === 1) return ids[0];
  const expected = 'one device, as only a batch of host data is sharded';
  throw invalid('ERR_OPTION', 'device', expected, describe(value));
}

function* placeAuto(prefer: (cpu: DeviceFacts) => Preference): Steps<Placement> {
  const preference = prefer((yield* find('cpu')).facts);
  const { kind, why } = switched() ?? preference;
  if (kind === 'cpu') return yield* onCpu(why);
  if (preference.forced && preference.kind === kind)
    return { devices: [yield* open(autoCard())], why };
  const placement = yield* cardOrCpu(why);
  const [device] = placement.devices;
  if (device.kind === 'cpu') return placement;
  const room = Math.min(device.facts.totalMemory, switches().memoryLimit || Infinity);
  if (preference.deviceBytes > room) {
    return yield* onCpu(`One matrix and its workspace are too large for ${device.id}.`);
  }
  const known = switched() ?? preference.beside?.(device.facts) ?? preference;
  return known.kind === 'cpu' ? yield* onCpu(known.why) : { devices: [device], why: known.why };
}

/** The devices for arithmetic on host data. `prefer` is asked only for 'auto'. */
export function* place(
  option: unknown,
  prefer: (cpu: DeviceFacts) => Preference,
): Steps<Placement> {
  const ids = checkDeviceList(option);
  if (ids[0] === 'auto') return yield* placeAuto(prefer);
  const devices: Device[] = [];
  for (const id of ids) devices.push(yield* open(id));
  return { devices };
}

/** Work on a tensor runs where the tensor is, so the option can only agree. */
export function requireSameDevice(option: unknown, device: Device, name: string): void {
  const id = checkDeviceOption(option);
  if (id === 'auto' || id === device.id) return;
  throw invalid('ERR_OPTION', 'device', `'${device.id}', where ${name} is`, `'${id}'`);
}

export function* openRequested(option: unknown): Steps<Device> {
  const id = checkDeviceOption(option);
  if (id !== 'auto') return yield* open(id);
  return switches().device === 'cpu' ? yield* openCpu() : (yield* cardOrCpu()).devices[0];
}

function* listCards(): Steps<DeviceFacts[]> {
  const queue = new Queue();
  try {
    yield* queue.request((native) => native.listCuda()).value();
    return queue.native.facts().map((facts, at) => ({ id: `cuda:${at}`, kind: 'cuda', ...facts }));
  } catch (error) {
    if (isNoDevice(error)) return [];
    throw error;
  } finally {
    queue.close();
  }
}

/**
 * 'auto' is the card that the device switch names, by default the first, or else the CPU. Any other
 * id rejects with the reason if it fails.
 */
export function openDevice(id: DeviceId | Device = 'auto'): Promise<Device> {
  return runAsync(openRequested(id));
}

/** The CPU, then each CUDA card. A card that cannot be opened says why in `unusable`. */
export async function listDevices(): Promise<DeviceFacts[]> {
  const [cpu, cards] = await Promise.all([runAsync(find('cpu')), runAsync(listCards())]);
  return [cpu.facts, ...cards];
}
