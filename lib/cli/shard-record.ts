// What a shard's file says of where it belongs, so that `join` need not trust its name.
import { createHash } from 'node:crypto';

import { elementsOf, isCount, type Shape } from '../shape.js';
import type { Job, Shard } from './arguments.js';
import type { Input } from './input.js';

/** Of each input, evenly spaced. A shard that read them all would gain nothing from being one. */
const SAMPLED_ROWS = 64;
const DIGEST_LENGTH = 16;

export interface ShardRecord extends Shard {
  /** The batch axes of the whole result. */
  readonly batch: Shape;
  /** Digests: of the command with the options that decide its results, and of its inputs. */
  readonly options: string;
  readonly inputs: string;
}

function digestOptions(job: Job): string {
  const { command, upper, precision, jitter, byPosition, vector, intercept, ridge, rcond } = job;
  const options = [command, upper, precision, jitter, byPosition, vector, intercept, ridge, rcond];
  return createHash('sha256').update(JSON.stringify(options)).digest('hex').slice(0, DIGEST_LENGTH);
}

async function digestInputs(inputs: readonly Input[]): Promise<string> {
  const hash = createHash('sha256');
  for (const input of inputs) {
    const { shape } = input;
    hash.update(JSON.stringify(shape));
    const rows = elementsOf(shape) === 0 ? 0 : elementsOf(shape.slice(0, -1));
    const samples = Math.min(rows, SAMPLED_ROWS);
    for (let at = 0; at < samples; at++) {
      const row = Math.floor((at / Math.max(samples - 1, 1)) * (rows - 1));
      hash.update(await input.read(row, row + 1, shape.slice(-1), 'float64'));
    }
  }
  return hash.digest('hex').slice(0, DIGEST_LENGTH);
}

/** The note for the files of `job`, which is empty unless it is a shard. */
export async function shardNote(job: Job, batch: Shape, inputs: readonly Input[]): Promise<string> {
  if (!job.shard) return '';
  const digests = { options: digestOptions(job), inputs: await digestInputs(inputs) };
  return JSON.stringify({ ...job.shard, batch, ...digests } satisfies ShardRecord);
}

export function parseShardNote(note: string): ShardRecord | undefined {
  try {
    const record = JSON.parse(note) as ShardRecord;
    const { index, count, batch } = record;
    const counts = [index, count, ...batch, elementsOf(batch)].every(isCount);
    return counts && index >= 1 && index <= count ? record : undefined;
  } catch {
    return undefined;
  }
}
