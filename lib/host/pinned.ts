// Host arrays that a GPU reads and writes directly, with no copy through a staging buffer.
import { openDevice } from '../devices.js';
import { checkDtype, type ArrayOfDtype, type Dtype } from '../dtype.js';
import { checkShape, elementsOf, type Shape } from '../shape.js';
import { pinnedArray } from './block.js';
import { hostArray } from './out.js';
import type { HostArray } from './types.js';

/** A zeroed array in page-locked memory. It is slow to make, so make it once and reuse it. */
export async function pinned<D extends Dtype = 'float32'>(
  shape: Shape,
  dtype?: D,
): Promise<HostArray<ArrayOfDtype[D]>> {
  const sizes = checkShape(shape, 'shape');
  const type = dtype === undefined ? 'float32' : checkDtype(dtype, 'dtype');
  const data = await pinnedArray(await openDevice('auto'), type, elementsOf(sizes));
  return hostArray(data, sizes, type) as HostArray<ArrayOfDtype[D]>;
}
