// choleskyLogDet: twice the sum of the logarithms of each diagonal.
import type { Op } from '../../call/index.js';
import { checkMatrixType, DTYPE_CODES } from '../../dtype.js';
import type { Row, Source } from '../../host/source.js';
import { checkFlag } from '../../options.js';
import { LOG_DET_PLAN, type FactorPlan } from '../../plan/factors.js';
import { batchAxesOf, checkSquare, elementsOf, type Shape } from '../../shape.js';

/** The diagonals of [..., n, n], as [..., n]. No other element is read. */
function diagonalsOf(source: Source): Source {
  const { name, dtype, untyped, contiguous } = source;
  const shape = source.shape.slice(0, -1);
  const n = shape[shape.length - 1];
  function row(index: Shape): Row {
    if (contiguous) {
      const matrix = index.reduce((flat, at, axis) => flat * shape[axis] + at, 0);
      return { values: contiguous, start: matrix * n * n, step: n + 1 };
    }
    const values = Array.from({ length: n }, (_, i) => {
      const line = source.row([...index, i]);
      return line.values[line.start + i * line.step];
    });
    return { values, start: 0, step: 1 };
  }
  return { name: `the diagonal of ${name}`, shape, dtype, untyped, row };
}

export const LOG_DET: Op<FactorPlan> = {
  name: 'choleskyLogDet',
  arity: 1,
  settings: ['upper'],
  takesOrder: true,
  check(take, [input], options) {
    const factor = take.matrices(input, 'factor', options);
    checkFlag(options.upper, 'upper');
    const dtype = checkMatrixType(factor.dtype, 'factor');
    const n = checkSquare(factor.shape, 'factor');
    const shape = batchAxesOf(factor.shape);
    const batch = elementsOf(shape);
    const onlyDiagonals = factor.isHostData;
    if (onlyDiagonals) factor.reshapeBy([...shape, n], (source) => diagonalsOf(source as Source));
    return {
      inputs: [factor],
      outputs: [{ key: 'logDet', shape, dtype: 'float64' }],
      items: n > 0 ? batch : 0,
      plan: () => LOG_DET_PLAN,
      launch: () => ['logDet', [batch, n, DTYPE_CODES[dtype], onlyDiagonals]],
    };
  },
};
