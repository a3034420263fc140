// A fresh process, which prints as JSON the stalls of its first call and its first at 'float8'.
//
//   node first-call.js DEVICE ORDER_FOR_FLOAT8
import { cholesky, type Precision } from 'batchlin';

import { measureStall, type Stall } from './stall-meter.js';

const [device, order] = process.argv.slice(2);

function stallOf(n: number, precision: Precision): Promise<Stall> {
  const data = new Float32Array(n * n).fill(0.5 / n);
  for (let i = 0; i < n; i++) data[i * n + i] = 1;
  // At this order only a forced route takes FP8, and so loads cuBLASLt.
  const route = precision === 'float8' && device !== 'cpu' ? 'blocked' : undefined;
  return measureStall(() => cholesky({ data, shape: [n, n] }, { device, precision, route }));
}

const first = await stallOf(32, 'full');
const float8 = await stallOf(Number(order), 'float8');
console.log(JSON.stringify({ first, float8 }));
