// The soak's checkpoints of memory, and whether they are flat.
import type { Device } from 'batchlin';

import { collectGarbage } from '../garbage.js';
import { MIB } from '../shapes.js';

/** The growth that counts as flat. Allocators keep freed memory, so only `live` is exact. */
const allowances = { rss: 64 * MIB, heap: 2 * MIB, external: MIB, live: 0, cached: 64 * MIB };

type Gauge = keyof typeof allowances;
const gauges = Object.keys(allowances) as Gauge[];

/** In bytes; `live` and `cached` are the device's. */
export type Checkpoint = Record<Gauge | 'peak' | 'calls', number>;

/** No call may be in flight. */
export async function checkpoint(device: Device, calls: number): Promise<Checkpoint> {
  await collectGarbage();
  await device.synchronize();
  const { rss, heapUsed: heap, external } = process.memoryUsage();
  const { live, cached, peak } = device.memory();
  return { calls, rss, heap, external, live, cached, peak };
}

/** Sets the lower of the last two checkpoints against the highest of the first half's. */
export function growths(checkpoints: Checkpoint[]): string[] {
  const early = checkpoints.slice(0, checkpoints.length >> 1);
  const late = checkpoints.slice(-2);
  return gauges.flatMap((gauge) => {
    const growth =
      Math.min(...late.map((one) => one[gauge])) - Math.max(...early.map((one) => one[gauge]));
    return growth > allowances[gauge] ? `${gauge} grew by ${growth} bytes` : [];
  });
}

export function formatCheckpoints(checkpoints: Checkpoint[]): string {
  const columns = [...gauges, 'peak'] as const;
  const rows = checkpoints.map((one) => [
    String(one.calls),
    ...columns.map((column) => (one[column] / MIB).toFixed(2)),
  ]);
  return [['calls', ...columns, "MiB; the last three are the device's"], ...rows]
    .map((cells) => cells.map((cell) => cell.padStart(9)).join(' '))
    .join('\n');
}
