// A fresh process: factors the batch on stdin and writes the factor to stdout, both as raw bytes.
// Its argument is JSON: { shape, dtype, options }.
import { buffer } from 'node:stream/consumers';

import { cholesky } from 'batchlin';

const { shape, dtype, options } = JSON.parse(process.argv[2]);
const bytes = new Uint8Array(await buffer(process.stdin));
const input = new (dtype === 'float32' ? Float32Array : Float64Array)(bytes.buffer);
const { data } = await cholesky({ data: input, shape }, options);
process.stdout.write(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
