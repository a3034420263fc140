// The options by which `explain` is told of a call.
import type { DescribedCall } from './call/types.js';
import type { Dtype } from './dtype.js';
import type { CholeskySettings } from './ops/cholesky/functions.js';
import type { UpdateSettings } from './ops/factors/functions.js';
import type { GatedWeights } from './ops/layers/functions.js';
import type { LinearMethodOptions } from './ops/linear/functions.js';
import type { MatmulSettings } from './ops/matmul/functions.js';
import type { SpdSettings, TriangularSettings } from './ops/solve/functions.js';
import type { ExpertsPlan, RouterPlan } from './plan/experts.js';
import type { FeedForwardPlan } from './plan/feed-forward.js';
import type { QuantizedType } from './quantised/formats.js';
import type { Shape } from './shape.js';
import type { Tensor } from './tensor.js';
import type { Weights, WeightsOptions } from './weights.js';

export interface ExplainOptions extends DescribedCall, CholeskySettings {}

export type FactorOpName = 'choleskyLogDet' | 'choleskyUpdate' | 'choleskyUpdateEx';

interface TwoShapes extends DescribedCall {
  /** b's, by default one vector for each matrix; or x's, by default one vector for all. */
  otherShape?: Shape;
  /** b's or x's, if it differs. */
  otherDtype?: Dtype;
}

export interface ExplainFactorOptions extends TwoShapes, UpdateSettings {}

export interface ExplainSolveOptions
  extends TwoShapes, SpdSettings, Pick<TriangularSettings, 'transpose'> {}

/** The gate and the residual have a's type. */
export interface ExplainMatmulOptions extends DescribedCall, MatmulSettings {
  /** b's. */
  otherShape: Shape;
  /** b's, if it differs. */
  otherDtype?: Dtype;
  /** Whether there is a gate. */
  gate?: boolean;
  residualShape?: Shape;
  /** Whether b is the very array that a is. It counts only if their shapes and types agree. */
  sameArray?: boolean;
}

/** With `resident` or `promote`, described weights count as uploaded with those options. */
export interface ExplainLinearOptions
  extends DescribedCall, Pick<LinearMethodOptions, 'activation' | 'route'>, WeightsOptions {
  weights: Weights | { type: QuantizedType | Dtype; shape: Shape };
  /** Whether there is a gate. */
  gate?: boolean;
}

type ExplainedWeights = Weights | Tensor | { type: QuantizedType | Dtype; shape: Shape };

interface Common<Plan extends LayerPlan> extends DescribedCall {
  /** Makes weights that are given as { type, shape } count as uploaded, not as host data. */
  resident?: boolean;
  route?: Plan['route'];
}

export interface LayerPlans {
  moeRoute: RouterPlan;
  moeFeedForward: ExpertsPlan;
  feedForward: FeedForwardPlan;
}

export type LayerPlan = LayerPlans[keyof LayerPlans];

export interface ExplainLayerOptions {
  moeRoute: Common<RouterPlan> & { router: ExplainedWeights; topK: number };
  moeFeedForward: Common<ExpertsPlan> & GatedWeights<ExplainedWeights> & { topK: number };
  feedForward: Common<FeedForwardPlan> & GatedWeights<ExplainedWeights>;
}
