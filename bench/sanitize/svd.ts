// Small problems that between them launch every kernel of svd, lstsq and pinv.
import type { Device, Tensor } from 'batchlin';

import { type Family, generalMatrices } from '../../test/support/general-families.js';
import type { FloatType } from '../../test/support/oracle.js';
import { isGpu } from '../workload.js';
import { againstCpu, type Launch, type Section, type Sections } from './section.js';

type Size = [route: string, batch: number, m: number, n: number];

/** The second member takes the paths of a singular matrix. */
const FAMILIES: Family[] = ['repeated', 'deficient'];

/** The last is large enough for blocks to share its reduction. */
const SVD_SIZES: Size[] = [
  ['tiny', 70, 3, 3],
  ['tiny', 70, 4, 10],
  ['tiny', 3, 6, 5],
  ['small', 1100, 3, 3],
  ['small', 2, 9, 21],
  ['tall', 2, 70, 9],
  ['tall', 2, 9, 70],
  ['divided', 2, 35, 51],
  ['divided', 1, 700, 30],
];

const LSTSQ_SIZES: Size[] = [
  ['small', 1100, 5, 2],
  ['small', 2, 9, 21],
  ['tall', 2, 70, 9],
  ['blocked', 2, 9, 40],
  ['blocked', 2, 75, 66],
];

function launchOf(
  [route, batch, m, n]: Size,
  dtype: FloatType,
  call: (a: Tensor, b: Tensor, options: { route?: string }) => Tensor[],
): Launch {
  return {
    name: `${route} ${batch}x${m}x${n}`,
    inputs: [
      generalMatrices(FAMILIES, [batch, m, n], dtype),
      generalMatrices('normal', [m, 2], dtype),
    ],
    unaligned: true,
    call: ([a, b], device) => call(a, b, isGpu(device) ? { route } : {}),
  };
}

/** Vectors of equal values are not unique, so they are judged by what they multiply to. */
function decompose(a: Tensor, _: Tensor, options: { route?: string }): Tensor[] {
  const { u, s, vt } = a.svd(options);
  const weights = s.reshape([s.shape[0], 1, s.shape[1]]);
  return [u.mul(weights).matmul(vt), a.svdvals(options)];
}

function solve(a: Tensor, b: Tensor, options: { route?: string }): Tensor[] {
  const cut = { ...options, rcond: 1e-3 };
  const { solution, rank } = a.lstsq(b, cut);
  return [solution, rank, a.lstsq(b, { ...cut, ridge: 0.5 }).solution, a.pinv(cut)];
}

export function svdSections(device: Device): Sections {
  const section = (sizes: Size[], call: typeof solve): Section =>
    againstCpu(device, (dtype) => sizes.map((size) => launchOf(size, dtype, call)));
  return new Map([
    ['svd', section(SVD_SIZES, decompose)],
    ['lstsq', section(LSTSQ_SIZES, solve)],
  ]);
}
