// The group `products`: dense products of drawn shapes, held to matmul's bound.
import type { MatmulRoute, Tensor } from 'batchlin';

import { spread, sumsOf } from '../products/reference.js';
import { underTuning } from '../products/tuning.js';
import { drawProducts, type Product, productWork } from './product-shapes.js';
import {
  missOf,
  readCrossings,
  readLines,
  someLines,
  workingEpsilon,
  worstWithin,
} from './sample.js';
import { type Measured, type Measuring, type Suite, timeCall } from './suite.js';

function label({ op, batch, m, n, k, transposeA, transposeB, shared }: Product): string {
  const form = op === 'gram' ? 'XtX' : (transposeA ? 'T' : 'N') + (transposeB ? 'T' : 'N');
  const count = batch > 1 ? `${batch} of ` : '';
  return `${form} ${count}${m}x${k}x${n}${shared ? `, shared ${shared}` : ''}`;
}

async function check(one: Product, a: Tensor, b: Tensor, result: Tensor): Promise<number> {
  const { dtype, batch, m, n, k } = one;
  const [is, js] = [someLines(m, k), someLines(n, k)];
  const errors: number[] = [];
  for (const member of spread(batch, 3)) {
    const rows = await readLines(a, member, one.transposeA ? 'columns' : 'rows', is);
    const columns = await readLines(b, member, one.transposeB ? 'rows' : 'columns', js);
    const values = await readCrossings(result, member, is, js);
    for (const [i, row] of rows.entries()) {
      for (const [j, column] of columns.entries()) {
        const { exact, magnitudes } = sumsOf(row, column, 0);
        errors.push(missOf(values[i][j], exact, dtype) / (workingEpsilon(dtype) * magnitudes));
      }
    }
  }
  return worstWithin(errors, Math.max(16, Math.sqrt(k)));
}

async function measure(one: Product, { device, own, tuning }: Measuring): Promise<Measured> {
  const { dtype, batch, m, n, k, transposeA, transposeB } = one;
  const lead = batch > 1 ? [batch] : [];
  const operand = (name: 'a' | 'b', sides: number[], seed: number): Tensor => {
    const x = own(device.randn([...(one.shared === name ? [] : lead), ...sides], { dtype, seed }));
    // Or a long sum of squares would overflow.
    return dtype === 'float16' ? x.mul(k ** -0.25, { out: x }) : x;
  };
  const a = operand('a', transposeA ? [k, m] : [m, k], 1);
  const b = one.op === 'gram' ? a : operand('b', transposeB ? [n, k] : [k, n], 2);
  const out = own(device.zeros([...lead, m, n], { dtype }));
  const options = { transposeA, transposeB, out, route: tuning.route as MatmulRoute };
  let route = '-';
  const microseconds = await timeCall(device, () => {
    route = underTuning(tuning, () => a.matmul(b, options));
  });
  return { microseconds, route, error: await check(one, a, b, out) };
}

export const products: Suite<Product> = {
  caption: 'M x K x N, in device time; errors in units of ε |A||B|',
  routed: true,
  dropsShort: true,
  cases: drawProducts,
  label,
  work: productWork,
  measure,
};
