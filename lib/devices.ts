// Finds and opens devices, and decides which one a call on host data gets.
import { Device } from './device.js';
import type { Dtype } from './dtype.js';
import { BatchlinError, describe, invalid } from './errors.js';
import type { DeviceFacts } from './plan/types.js';
import { Queue, type Request } from './runtime/queue.js';
import { runAsync, type Steps } from './runtime/steps.js';

/** 'auto', 'cpu', 'cuda' (the same as 'cuda:0') or 'cuda:N'. */
export type DeviceId = 'auto' | 'cpu' | 'cuda' | (string & {});
export type DeviceOption = DeviceId | Device | readonly (DeviceId | Device)[];

export interface Placement {
  readonly device: Device;
  /** Why 'auto' is not a GPU. */
  readonly fallback?: string;
}

interface Opening {
  readonly queue: Queue;
  readonly request: Request;
  device?: Device;
}

const FIRST_GPU = 'cuda:0';
const openings = new Map<string, Opening>();
/** Once 'auto' has fallen back it stays on the CPU, so that equal calls give equal bits. */
let whyNoGpu: string | undefined;

function isNoDevice(error: unknown): error is BatchlinError {
  return error instanceof BatchlinError && error.code === 'ERR_NO_DEVICE';
}

/** 0 for every core. */
function cpuThreads(): number {
  const text = process.env.BATCHLIN_THREADS;
  if (!text) return 0;
  if (/^[1-9]\d{0,3}$/.test(text)) return Number(text);
  throw invalid('ERR_OPTION', 'BATCHLIN_THREADS', 'an integer from 1 to 9999', describe(text));
}

function beginOpening(id: string): Opening {
  const [ordinal, threads] = id === 'cpu' ? [-1, cpuThreads()] : [Number(id.split(':')[1]), 0];
  const queue = new Queue();
  const opening = { queue, request: queue.request((native) => native.open(ordinal, threads)) };
  openings.set(id, opening);
  return opening;
}

function* open(id: string): Steps<Device> {
  const opening = openings.get(id) ?? beginOpening(id);
  if (opening.device) return opening.device;
  const { queue, request } = opening;
  try {
    yield* request.value();
  } catch (error) {
    // Forgotten, so that the next call tries again.
    if (openings.get(id) === opening) openings.delete(id);
    queue.close();
    throw error;
  }
  const kind = id === 'cpu' ? 'cpu' : 'cuda';
  const facts: DeviceFacts = Object.freeze({ id, kind, ...queue.native.facts()[0] });
  return (opening.device ??= new Device(facts, queue));
}

function* openAuto(): Steps<Placement> {
  if (whyNoGpu === undefined) {
    try {
      return { device: yield* open(FIRST_GPU) };
    } catch (error) {
      if (!(error instanceof BatchlinError) || error.code === 'ERR_ADDON') throw error;
      whyNoGpu = error.message;
    }
  }
  return { device: yield* open('cpu'), fallback: whyNoGpu };
}

/** 'auto', or the id of one device. */
function checkDeviceOption(value: unknown): string {
  if (value === undefined) return 'auto';
  if (value instanceof Device) return value.id;
  if (value === 'cuda') return FIRST_GPU;
  if (typeof value === 'string' && /^(auto|cpu|cuda:(0|[1-9]\d{0,3}))$/.test(value)) return value;
  if (Array.isArray(value)) {
    if (value.length === 1 && !Array.isArray(value[0])) return checkDeviceOption(value[0]);
    throw invalid('ERR_OPTION', 'device', 'one device, as a batch is not sharded', describe(value));
  }
  const expected = "'auto', 'cpu', 'cuda', 'cuda:N' or a Device";
  throw invalid('ERR_OPTION', 'device', expected, describe(value));
}

/** Refuses arithmetic in a type that the device lacks. */
export function requireArithmetic(device: Device, dtype: Dtype, name: string): void {
  if (device.kind === 'cpu' || dtype !== 'float64') return;
  const received = "float64, which runs on the CPU only. Pass float32 data, or use device 'cpu'";
  throw invalid('ERR_DTYPE', name, `float32 on ${device.id}`, received);
}

/** The device for arithmetic on the host data `name`. */
export function* place(option: unknown, dtype: Dtype, name: string): Steps<Placement> {
  const id = checkDeviceOption(option);
  if (id === 'auto') {
    if (dtype !== 'float64') return yield* openAuto();
    return { device: yield* open('cpu'), fallback: 'float64 runs on the CPU only.' };
  }
  const device = yield* open(id);
  requireArithmetic(device, dtype, name);
  return { device };
}

/** Work on a tensor runs where the tensor is, so the option can only agree. */
export function requireSameDevice(option: unknown, device: Device, name: string): void {
  const id = checkDeviceOption(option);
  if (id === 'auto' || id === device.id) return;
  throw invalid('ERR_OPTION', 'device', `'${device.id}', where ${name} is`, `'${id}'`);
}

function* openRequested(option: unknown): Steps<Device> {
  const id = checkDeviceOption(option);
  return id === 'auto' ? (yield* openAuto()).device : yield* open(id);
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

/** 'auto' is the first GPU, or else the CPU. Any other id rejects with the reason if it fails. */
export function openDevice(id: DeviceId | Device = 'auto'): Promise<Device> {
  return runAsync(openRequested(id));
}

/** The CPU, then each CUDA card. A card that cannot be opened says why in `unusable`. */
export async function listDevices(): Promise<DeviceFacts[]> {
  const [cpu, cards] = await Promise.all([runAsync(open('cpu')), runAsync(listCards())]);
  return [cpu.facts, ...cards];
}
