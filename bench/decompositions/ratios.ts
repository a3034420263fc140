// LAPACK's test ratios for every member of a result, computed in float64 on the result's device.
import type { Tensor } from 'batchlin';

import { EPSILON } from '../everyday/sample.js';
import { figure } from '../report.js';
import type { Case, Group } from './shapes.js';

/** A call's operands and results by their names, each with the batch as its first axis. */
export type Parts = Record<string, Tensor>;

/** For each member, in units of ε. */
export type Judge = (parts: Parts) => Tensor;

/** Bounds the memory of a judge's float64 copies. */
const MOST_ELEMENTS = 2 ** 25;

const columnsOf = (a: Tensor): number => a.shape[2];
const sideOf = (a: Tensor): number => Math.max(a.shape[1], a.shape[2]);
const norm1 = (a: Tensor): Tensor => a.abs().sum(-2).max(-1);
const gram = (a: Tensor): Tensor => a.matmul(a, { transposeA: true });
const timesDiagonal = (a: Tensor, d: Tensor): Tensor => a.mul(d.reshape([-1, 1, d.shape[1]]));

function residual(product: Tensor, a: Tensor): Tensor {
  return norm1(product.sub(a)).div(norm1(a)).div(sideOf(a));
}

function orthogonality(q: Tensor): Tensor {
  return norm1(gram(q).addDiagonal(-1)).div(sideOf(q));
}

/** For `miss`, the error of an equation in the product of a and x. */
function backward(miss: Tensor, a: Tensor, x: Tensor, size = sideOf(a)): Tensor {
  return norm1(miss)
    .div(norm1(a).mul(norm1(x)))
    .div(size);
}

/** For equations in AᵀA. LAPACK's m would let a very tall float32 matrix pass with any result. */
function gramSize(a: Tensor): number {
  return Math.max(columnsOf(a), Math.sqrt(sideOf(a)));
}

/** A drawn matrix is singular now and then. Such a member is judged by its smallest pivot. */
function unlessSingular({ a, info }: Parts, ratio: Tensor): Tensor {
  const size = norm1(a).mul(sideOf(a));
  const pivot = a.lu().factor.diagonal().abs().min(-1);
  return info.where(pivot.div(size), ratio);
}

export const judges: Record<Group | 'r', Judge> = {
  lu({ a, factor, permutation }) {
    const product = factor.tril(-1).addDiagonal(1).matmul(factor.triu());
    const rows = permutation.reshape([...permutation.shape, 1]);
    return residual(product, a.takeAlong(rows, { axis: 1 }));
  },
  r({ a, r }) {
    const whole = gram(a);
    return norm1(gram(r.triu()).sub(whole)).div(norm1(whole)).div(gramSize(a));
  },
  qr: ({ a, q, r }) => residual(q.matmul(r.triu()), a).maximum(orthogonality(q)),
  solve(parts) {
    const { a, b, solution } = parts;
    return unlessSingular(parts, backward(a.matmul(solution).sub(b), a, solution));
  },
  inv(parts) {
    // A stable inverse need be good on one side only.
    const { a, inverse } = parts;
    const [right, left] = [a.matmul(inverse), inverse.matmul(a)].map((product) =>
      backward(product.addDiagonal(-1), a, inverse),
    );
    return unlessSingular(parts, right.minimum(left));
  },
  eigh({ a, values, vectors }) {
    const product = timesDiagonal(vectors, values).matmul(vectors, { transposeB: true });
    return residual(product, a).maximum(orthogonality(vectors));
  },
  svd({ a, u, s, vt }) {
    const orthogonal = orthogonality(u).maximum(orthogonality(vt.transpose()));
    return residual(timesDiagonal(u, s).matmul(vt), a).maximum(orthogonal);
  },
  lstsq({ a, b, solution }) {
    const gradient = a.matmul(a.matmul(solution).sub(b), { transposeA: true });
    return backward(gradient, gram(a), solution, gramSize(a));
  },
};

export function boundOf({ m, n }: Case): number {
  return Math.max(m, n) >= 32 ? 10 : 30;
}

/** That of the worst member. Throws if it is NaN or past the bound. */
export async function worstRatio(one: Case, judge: Judge, parts: Parts): Promise<number> {
  const { device } = parts.a;
  const step = Math.ceil(MOST_ELEMENTS / (one.m * one.n));
  let worst = 0;
  for (let first = 0; first < one.batch; first += step) {
    const some = (part: Tensor): Tensor => {
      const members = part.slice(first, Math.min(first + step, one.batch));
      return part.dtype === 'float32' ? members.astype('float64') : members;
    };
    const most = device.scope(() => {
      const entries = Object.entries(parts).map(([name, part]) => [name, some(part)] as const);
      return judge(Object.fromEntries(entries)).max();
    });
    const ratio = await most.item().finally(() => most.dispose());
    worst = Math.max(worst, ratio / EPSILON[one.dtype]);
  }
  if (worst <= boundOf(one)) return worst;
  throw new Error(`a test ratio of ${figure(worst)}, past ${boundOf(one)}`);
}
