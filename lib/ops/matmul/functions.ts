// matmul and its Sync twin.
import { functionsOf } from '../../call/awaited.js';
import type { Input, Result } from '../../call/types.js';
import type { HostOutput } from '../../host/types.js';
import type { Lease, Ring } from '../../ring/ring.js';
import type { Tensor } from '../../tensor.js';
import { MATMUL } from './op.js';
import type { MatmulOptions, MatmulResult } from './types.js';

type ToRing<R extends Result> = MatmulOptions<Input, Ring<R>> & { out: Ring<R> };
type Options<G, R> = Omit<MatmulOptions<Input, HostOutput | Tensor>, 'gate' | 'residual'> & {
  gate?: G;
  residual?: R;
};

const [product, productSync] = functionsOf(MATMUL);

/** The product, as a lease on a slot of the ring `out`. */
export function matmul<R extends Result>(a: Input, b: Input, options: ToRing<R>): Promise<Lease<R>>;
/** alpha · op(act(gate) ⊙ a) op(b) + beta · residual. Vectors and batch axes are as in NumPy. */
export function matmul<
  A extends Input,
  B extends Input,
  G extends Input = never,
  R extends Input = never,
>(a: A, b: B, options?: Options<G, R>): Promise<MatmulResult<A | B | G | R>>;
export function matmul(a: Input, b: Input, options?: unknown): Promise<unknown> {
  return product(a, b, options);
}

export function matmulSync<R extends Result>(a: Input, b: Input, options: ToRing<R>): Lease<R>;
export function matmulSync<
  A extends Input,
  B extends Input,
  G extends Input = never,
  R extends Input = never,
>(a: A, b: B, options?: Options<G, R>): MatmulResult<A | B | G | R>;
export function matmulSync(a: Input, b: Input, options?: unknown): unknown {
  return productSync(a, b, options);
}
