// What a dense product takes and gives.
import type { FunctionOptions, Widest } from '../../call/types.js';
import type { HostInput, HostOutput } from '../../host/types.js';
import type { MatmulPrecision, MatmulRoute } from '../../plan/matmul-types.js';
import type { Tensor } from '../../tensor.js';

/** In the order of Activation in native/core/product.h. */
export const ACTIVATIONS = ['silu', 'gelu'] as const;
export type Activation = (typeof ACTIVATIONS)[number];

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
