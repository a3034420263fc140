// Small tensors that between them launch every form of the map, reduction and topK kernels.
import type { Device, Tensor } from 'batchlin';

import type { FloatType } from '../../test/support/oracle.js';
import { Normals } from '../products/inputs.js';
import { againstCpu, type Launch, type Sections } from './section.js';

const normals = new Normals();

/** Flat, broadcast and strided, over several blocks and part of one. */
function maps(dtype: FloatType): Launch[] {
  const calls: Record<string, Launch['call']> = {
    flat: ([x]) => [x.exp(), x.sin(), x.cos(), x.mul(x).add(1).log().sqrt(), x.div(3)],
    costly: ([x, row]) => [x.tanh(), x.gelu(), x.abs().pow(row), x.expm1().log1p()],
    predicates: ([x, row]) => [x.gt(row), x.isFinite(), x.astype('float16').le(0)],
    broadcast: ([x, row]) => [x.sub(row), x.minimum(row), row.maximum(0).where(x, 2)],
    strided: ([x, row]) => [x.transpose(), x.diagonal(), x.addDiagonal(row), x.addDiagonal(1)],
    types: ([x]) => [
      x.mul(9).astype('int32'),
      x.astype('float16'),
      x.astype('float32').astype('float64'),
    ],
    creators: (_, device) => [
      device.eye(37, { dtype }),
      device.randn([1031], { dtype, seed: 1 }),
      device.rand([2051], { dtype, seed: 1 }),
      device.arange(3, 1034, { dtype }),
    ],
  };
  const inputs = [normals.draw([3, 37, 37], dtype), normals.draw([37], dtype)];
  return Object.entries(calls).map(([name, call]) => ({ name, inputs, unaligned: true, call }));
}

/** Operands that move by chunks, in each type, and tiles of each kind for a transpose. */
function chunks(dtype: FloatType): Launch[] {
  const shapes = [
    [50, 24, 8],
    [3, 2504],
    [2501, 8],
    [131, 200],
  ];
  return shapes.flatMap((shape) =>
    [false, true].map((unaligned): Launch => ({
      name: `${shape.join('x')}${unaligned ? ', unaligned' : ''}`,
      inputs: [normals.draw(shape, dtype), normals.draw(shape.slice(-1), dtype)],
      unaligned,
      call: ([x, row], device) => {
        const half = x.astype('float16');
        return [
          x.transpose(),
          x.where(row, x),
          x.add(row, { out: x }),
          half.transpose(),
          half.where(half.mul(half), half.cos()),
          device.randn(shape, { dtype: 'float16', seed: 1 }),
        ];
      },
    })),
  );
}

/** Along each axis: tiles of whole slabs, of rows and of columns, and outputs that blocks share. */
function reductions(dtype: FloatType): Launch[] {
  const folds = (x: Tensor, axis: number): Tensor[] => [
    x.sum(axis),
    x.max(axis),
    x.argmax(axis),
    x.logSumExp(axis),
    x.min(axis),
    x.argmin(axis),
  ];
  const shapes = [
    [301, 5],
    [37, 2053],
    [2, 20011],
    [1300, 48],
    [203, 131],
  ];
  return shapes.map((shape) => ({
    name: shape.join('x'),
    inputs: [normals.draw(shape, dtype)],
    unaligned: true,
    call: ([x]) => [
      ...folds(x, 0),
      ...folds(x, 1),
      ...folds(x.transpose(), 0),
      x.astype('float16').max(0),
      x.astype('float16').argmax(1),
      x.astype('int32').sum(0),
      x.rmsNorm(),
      x.mean(0),
      x.norm(1),
      x.trace(),
      x.squaredDistances(x.slice(0, 2)),
    ],
  }));
}

/** Each tile, straight and mirrored, and points that are cut along their length. */
function distances(dtype: FloatType): Launch[] {
  const cases = [
    [1403, 1401, 131],
    [701, 650, 17],
    [1001, 1000, 40],
    [7, 16001, 33],
    [61, 50, 9001],
  ];
  return cases.map(([n, m, d]) => ({
    name: `${n} by ${m} in ${d}`,
    inputs: [normals.draw([n, d], dtype), normals.draw([m, d], dtype)],
    unaligned: true,
    call: ([x, y]) => [x.squaredDistances(y), x.squaredDistances()],
  }));
}

/** Rows that share a block, and rows that take one merge and two. */
function winners(dtype: FloatType): Launch[] {
  const cases = [
    { shape: [301, 5], k: 5 },
    { shape: [2, 1031], k: 1031 },
    { shape: [17411], k: 37 },
  ];
  return cases.map(({ shape, k }) => ({
    name: `${k} of ${shape.join('x')}`,
    inputs: [normals.draw(shape, dtype)],
    unaligned: true,
    call: ([x]) => {
      const { values, indices } = x.topK(k);
      return [values, indices, values.astype('float16').topK(3, { largest: false }).values];
    },
  }));
}

export function methodSections(device: Device): Sections {
  return new Map([
    ['map', againstCpu(device, (dtype) => [...maps(dtype), ...chunks(dtype)])],
    ['reduce', againstCpu(device, (dtype) => [...reductions(dtype), ...distances(dtype)])],
    ['topK', againstCpu(device, winners)],
  ]);
}
