// Host arrays that a GPU reads and writes directly, with no copy through a staging buffer.
import { allocate, arrayOver, checkDtype, sizeOf } from '../dtype.js';
import type { ArrayOfDtype, Dtype } from '../dtype.js';
import { checkShape, elementsOf, type Shape } from '../shape.js';
import { Block, requireRoom } from './block.js';
import { hostArray } from './out.js';
import type { HostArray } from './types.js';

/** A zeroed array in page-locked memory. It is slow to make, so make it once and reuse it. */
export async function pinned<D extends Dtype = 'float32'>(
  shape: Shape,
  dtype?: D,
): Promise<HostArray<ArrayOfDtype[D]>> {
  const sizes = checkShape(shape, 'shape');
  const type = dtype === undefined ? 'float32' : checkDtype(dtype, 'dtype');
  const length = elementsOf(sizes);
  const bytes = length * sizeOf(type);
  requireRoom(1, bytes);
  const [block] = (await Block.allocate(1, bytes)) ?? [];
  const data = block ? arrayOver(type, block.view(bytes)) : allocate(type, length);
  block?.drop();
  return hostArray(data, sizes, type) as HostArray<ArrayOfDtype[D]>;
}
