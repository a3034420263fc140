// What the routing of a dense product takes and gives.

/** In the order of MatmulRoute in native/core/product.h: a route crosses as its index. */
export const MATMUL_ROUTES = [
  'interleaved',
  'panel',
  'tiny',
  'thin',
  'plain',
  'tensor',
  'tiled',
  'bulk',
  'shallow',
  'small',
  'whole',
] as const;

export type MatmulRoute = (typeof MATMUL_ROUTES)[number];

/** In the order of Precision in native/core/params.h. */
export const MATMUL_PRECISIONS = ['full', 'float16'] as const;

export type MatmulPrecision = (typeof MATMUL_PRECISIONS)[number];

type FloatType = 'float32' | 'float64' | 'float16';

/** Elements from one row of an operand to the next, one term to the next, and along batch axes. */
export interface OperandStrides {
  readonly row: number;
  readonly column: number;
  readonly batch: readonly number[];
}

export interface MatmulProblem {
  /** At least 1, as are m and n. */
  readonly batch: number;
  readonly m: number;
  readonly n: number;
  readonly k: number;
  /** Of the result. */
  readonly dtype: FloatType;
  /** Of the operands. Both are `dtype` by default. */
  readonly dtypes?: { readonly a: FloatType; readonly b: FloatType; readonly residual?: FloatType };
  /** By default both operands are row-major, and neither is broadcast. */
  readonly layout?: { readonly a: OperandStrides; readonly b: OperandStrides };
  /** The operands are one array, transposed on one side. */
  readonly symmetric?: boolean;
  readonly gated: boolean;
  readonly precision: MatmulPrecision;
  /** Forces a route. A planner throws ERR_OPTION if it lacks the route or the shape does not fit. */
  readonly route?: MatmulRoute;
}

/** MatmulPlan of native/core/product.h, and the reason for it. */
export interface MatmulPlan {
  readonly route: MatmulRoute;
  /** Never narrower than the caller allows. */
  readonly precision: MatmulPrecision;
  /** Products use wgmma and bulk copies. On 'tiled', that is another kernel with other tiles. */
  readonly hopper: boolean;
  /** Tensor, in float16 and without a gate: cuBLASLt does the sums. */
  readonly cublasLt: boolean;
  /** Plain: tensor cores make the sums of float64. */
  readonly tensorCores: boolean;
  /** Members in flight at once, which bounds the workspace. */
  readonly groupSize: number;
  /** The part of the result that a thread block makes, or 0. It may span narrow members. */
  readonly tileRows: number;
  readonly tileColumns: number;
  /** The most thread blocks that share k. Their sums are added in a fixed order. */
  readonly splits: number;
  readonly reason: string;
}
