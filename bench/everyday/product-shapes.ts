// The seeded shapes of the group `products`.
import type { Work } from '../products/group.js';
import type { Float } from '../products/inputs.js';
import { BYTES, drawer, type Drawing, type Size } from './draw.js';

export interface Product {
  /** 'gram' is XᵀX: one tensor as both operands. */
  op: 'matmul' | 'gram';
  dtype: Float;
  batch: number;
  m: number;
  n: number;
  k: number;
  transposeA: boolean;
  transposeB: boolean;
  /** The operand that is one matrix for the whole batch. */
  shared?: 'a' | 'b';
}

const FORMS = [
  { op: 'matmul', transposeA: false, transposeB: false },
  { op: 'matmul', transposeA: true, transposeB: false },
  { op: 'matmul', transposeA: false, transposeB: true },
  { op: 'matmul', transposeA: true, transposeB: true },
  { op: 'gram', transposeA: true, transposeB: false },
] as const;

const LAYOUTS = ['one', 'one', 'one', 'one', 'many', 'many', 'many', 'a', 'b'] as const;

const MOST = { batch: 200_000, side: 2 ** 21, memberSide: 4096 };

/** XᵀX counts as a whole product, as the peer computes it. */
export function productWork({ op, dtype, batch, m, n, k, shared }: Product): Work {
  const a = (shared === 'a' ? 1 : batch) * m * k;
  const b = op === 'gram' ? 0 : (shared === 'b' ? 1 : batch) * k * n;
  return { bytes: (a + b + batch * m * n) * BYTES[dtype], operations: 2 * batch * m * n * k };
}

function propose(
  size: Size,
  dtype: Float,
  form: (typeof FORMS)[number],
  layout: (typeof LAYOUTS)[number],
): Product {
  const side = (): number => size(2, layout === 'one' ? MOST.side : MOST.memberSide);
  const batch = layout === 'one' ? 1 : size(2, MOST.batch);
  const [m, n, k] = [side(), side(), side()];
  // A Gram matrix is of more rows than columns.
  if (form.op === 'gram') {
    return { ...form, dtype, batch, m: Math.min(m, k), n: Math.min(m, k), k: Math.max(m, k) };
  }
  const shared = layout === 'a' || layout === 'b' ? { shared: layout } : {};
  return { ...form, dtype, batch, m, n, k, ...shared };
}

/** One product for each type, form and layout: 135 in all. */
export function drawProducts(drawing: Drawing): Product[] {
  const draw = drawer(drawing, productWork);
  return (['float32', 'float64', 'float16'] as const).flatMap((dtype) =>
    LAYOUTS.flatMap((layout) =>
      FORMS.map((form) => draw((size) => propose(size, dtype, form, layout))),
    ),
  );
}
