// Small tensors that between them launch every form of the kernels that pick, move and scan.
import type { Device } from 'batchlin';

import type { FloatType } from '../../test/support/oracle.js';
import { Normals } from '../products/inputs.js';
import { againstCpu, type Launch, type Sections } from './section.js';

const normals = new Normals();

/** Each shape is aligned in one of the two types, and not in the other. */
function onShapes(shapes: number[][], dtype: FloatType, call: Launch['call']): Launch[] {
  return shapes.map((shape, at) => ({
    name: shape.join('x'),
    inputs: [normals.draw(shape, dtype)],
    unaligned: (at % 2 === 0) === (dtype === 'float32'),
    call,
  }));
}

/** Words of each size, and tiles that are cut along one axis and along two. */
function moves(dtype: FloatType): Launch[] {
  const shapes = [
    [70, 3, 67],
    [40, 16, 8],
  ];
  return onShapes(shapes, dtype, ([full], device) => {
    const indices = device.rand([50], { seed: 1 }).mul(6).sub(3).astype('int32');
    return [full, full.astype('float16')].flatMap((x) => [
      x.take(indices, { axis: 1 }),
      x.take(indices, { axis: 2 }),
      x.takeAlong(indices.reshape([1, 50, 1]), { axis: 1 }),
      x.permute([2, 1, 0]),
      x.permute([1, 0, 2]),
      x.windows(2, { axis: 1 }),
      x.tril(1),
      device.concat(new Array<typeof x>(9).fill(x), { axis: 2 }),
      device.stack([x, x], { axis: -1 }),
    ]);
  });
}

/** Tiles of whole slabs and of columns, large ones, chains, and lines that fit no tile. */
function lines(dtype: FloatType): Launch[] {
  const shapes = [
    [2500, 3, 1],
    [37, 49, 1],
    [5, 1001, 1],
    [30, 9, 5],
    [1, 40, 310],
    [1, 2500, 41],
    [1, 70001, 1],
    [70, 11001, 1],
  ];
  return onShapes(shapes, dtype, ([x]) => [
    x.softmax(1),
    x.astype('float16').softmax(1),
    x.astype('float16').cumsum(1),
    x.astype('int32').cumsum(1),
    x.cumsum(1, { out: x }),
  ]);
}

export function arraySections(device: Device): Sections {
  return new Map([
    ['moves', againstCpu(device, moves)],
    ['lines', againstCpu(device, lines)],
  ]);
}
