// Page-locked host memory, and the external ArrayBuffers through which JavaScript sees it.
import { constants } from 'node:buffer';
import type { Device } from '../device.js';
import { allocate, arrayOver, hostMemory, sizeOf, type Dtype, type TypedData } from '../dtype.js';
import { BatchlinError } from '../errors.js';
import { addon, type BlockHandle } from '../runtime/addon.js';
import { collectDropped } from '../runtime/pressure.js';
import { runAsync, type Steps } from '../runtime/steps.js';

/** Tests set `forbidden`; so does the first refusal by a runtime such as Electron. */
export const externalBuffers = { forbidden: false };

/** Refuses `count` blocks that this host or this version of Node could never hold. */
export function requireRoom(count: number, bytes: number): void {
  const limit = hostMemory();
  if (count * bytes > limit) {
    const request = count === 1 ? `${bytes}` : `${count} slots of ${bytes}`;
    const message = `Cannot pin ${request} bytes on a host that has ${limit} in all.`;
    throw new BatchlinError('ERR_OUT_OF_MEMORY', `${message} Work on slices of the batch.`);
  }
  if (bytes > constants.MAX_LENGTH) {
    throw new BatchlinError(
      'ERR_OUT_OF_MEMORY',
      `Cannot pin ${bytes} bytes as one array: Node ${process.versions.node} allows an external ` +
        `buffer ${constants.MAX_LENGTH} at most. Split the batch, pass an ordinary array, or use ` +
        'Node 22 or later.',
    );
  }
}

export class Block {
  readonly #handle: BlockHandle;

  private constructor(handle: BlockHandle) {
    this.#handle = handle;
  }

  /** Zeroed blocks, pinned by `device`; or undefined, where external buffers are forbidden. */
  static async allocate(
    device: Device,
    count: number,
    bytes: number,
  ): Promise<Block[] | undefined> {
    if (externalBuffers.forbidden) return undefined;
    return runAsync(Block.#allocateOn(device, count, bytes));
  }

  static *#allocateOn({ queue }: Device, count: number, bytes: number): Steps<Block[] | undefined> {
    const limit = hostMemory();
    if (addon().pinnedBytes() + count * bytes > limit) yield* collectDropped();
    const blocks: Block[] = [];
    try {
      while (blocks.length < count) blocks.push(new Block(queue.native.reserveBlock(bytes, limit)));
      externalBuffers.forbidden = !blocks[0].#canBeViewed();
      // One at a time, so that other calls get their turn on the device between two blocks.
      for (const block of externalBuffers.forbidden ? [] : blocks) {
        const handle = block.#handle;
        yield* queue.request((native, reported) => native.commitBlock(reported, handle)).value();
      }
      return externalBuffers.forbidden ? undefined : blocks.splice(0);
    } finally {
      for (const block of blocks) block.drop();
    }
  }

  /**
   * A new buffer over the first `bytes`, which V8 counts as external memory. `onGone` is called
   * once it is detached or collected, and so is every buffer that it was transferred to.
   */
  view(bytes: number, onGone?: () => void): ArrayBuffer {
    return addon().viewBlock(this.#handle, bytes, onGone) as ArrayBuffer;
  }

  /** The memory is freed when its views, and the calls that use them, are gone too. */
  drop(): void {
    addon().dropBlock(this.#handle);
  }

  #canBeViewed(): boolean {
    const probe = addon().viewBlock(this.#handle, 0);
    return probe !== undefined && addon().detach(probe);
  }
}

/** A zeroed array that `device` has pinned; an ordinary one where external buffers are forbidden. */
export async function pinnedArray(
  device: Device,
  dtype: Dtype,
  length: number,
): Promise<TypedData> {
  const bytes = length * sizeOf(dtype);
  requireRoom(1, bytes);
  const [block] = (await Block.allocate(device, 1, bytes)) ?? [];
  const data = block ? arrayOver(dtype, block.view(bytes)) : allocate(dtype, length);
  block?.drop();
  return data;
}
