// matmul and its Sync twin, and what they and the method take and give.
import { functionsOf } from '../../call/awaited.js';
import type { FunctionOptions, Fused, HostInput, HostOutput, Input } from '../../call/types.js';
import type { Into, Lease, Result, Returned, Ring, Tensor, Widest } from '../../call/types.js';
import type { MatmulPrecision, MatmulRoute } from '../../plan/matmul-types.js';
import { MATMUL, type Activation } from './op.js';

export interface MatmulSettings {
  /** Swaps the last two axes of a, and of the gate. No effect on a vector. */
  transposeA?: boolean;
  transposeB?: boolean;
  /** Scales the product. 1 by default. */
  alpha?: number;
  /** Scales the residual. 1 by default. */
  beta?: number;
  /** Applied to the gate. 'silu' by default; 'gelu' is the tanh form. */
  activation?: Activation;
  /** The narrowest arithmetic allowed. */
  precision?: MatmulPrecision;
  /** Forces a route; an error if the device lacks it or it cannot take the shape. */
  route?: MatmulRoute;
}

export interface MatmulMethodOptions<Input = Tensor, Out = Tensor> extends MatmulSettings {
  /** Of a's shape. Its activation multiplies a, element by element. */
  gate?: Input;
  /** Added to the product, to whose shape it broadcasts. */
  residual?: Input;
  /** Receives the result: the residual itself, or memory disjoint from every operand. */
  out?: Out;
}

export interface MatmulOptions<Input = HostInput | Tensor, Out = HostOutput | Tensor>
  extends MatmulMethodOptions<Input, Out>, FunctionOptions {}

/** The result for a union of the operands' types. */
export type MatmulResult<Inputs> = Widest<Inputs>;

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface Matmul<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    b: Input,
    options: Into<MatmulOptions, Ring<R>>,
  ): Returned<Lease<R>, Mode>;
  <A extends Input, B extends Input, G extends Input = never, R extends Input = never>(
    a: A,
    b: B,
    options?: Fused<MatmulOptions, G, R>,
  ): Returned<MatmulResult<A | B | G | R>, Mode>;
}

/** alpha · op(act(gate) ⊙ a) op(b) + beta · residual. Vectors and batch axes are as in NumPy. */
export const [matmul, matmulSync] = functionsOf<Matmul, Matmul<'sync'>>(MATMUL);
