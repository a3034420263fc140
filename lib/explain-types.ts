// The options by which `explain` is told of a call.
import type { DeviceOption } from './devices.js';
import type { Dtype } from './dtype.js';
import type { CholeskySettings } from './ops/cholesky/types.js';
import type { UpdateSettings } from './ops/factors/functions.js';
import type { GatedWeights } from './ops/layers/types.js';
import type { LinearMethodOptions } from './ops/linear/functions.js';
import type { MatmulSettings } from './ops/matmul/types.js';
import type { SpdSettings, TriangularSettings } from './ops/solve/types.js';
import type { ExpertsPlan, RouterPlan } from './plan/experts.js';
import type { FeedForwardPlan } from './plan/feed-forward.js';
import type { QuantizedType } from './quantised/formats.js';
import type { Shape } from './shape.js';
import type { Tensor } from './tensor.js';
import type { Weights, WeightsOptions } from './weights.js';

export interface ExplainOptions extends CholeskySettings {
  shape: Shape;
  /** 'float32' by default. */
  dtype?: Dtype;
  device?: DeviceOption;
}

export type FactorOpName = 'choleskyLogDet' | 'choleskyUpdate' | 'choleskyUpdateEx';

interface TwoShapes {
  /** The matrices'. */
  shape: Shape;
  /** b's, by default one vector for each matrix; or x's, by default one vector for all. */
  otherShape?: Shape;
  /** The matrices'. 'float32' by default. */
  dtype?: Dtype;
  /** b's or x's, if it differs. */
  otherDtype?: Dtype;
  device?: DeviceOption;
}

export interface ExplainFactorOptions extends TwoShapes, UpdateSettings {}

export interface ExplainSolveOptions
  extends TwoShapes, SpdSettings, Pick<TriangularSettings, 'transpose'> {}

export interface ExplainMatmulOptions extends MatmulSettings {
  /** a's. */
  shape: Shape;
  /** b's. */
  otherShape: Shape;
  /** Of a, the gate and the residual. 'float32' by default. */
  dtype?: Dtype;
  /** b's, if it differs. */
  otherDtype?: Dtype;
  /** Whether there is a gate. */
  gate?: boolean;
  residualShape?: Shape;
  /** Whether b is the very array that a is. It counts only if their shapes and types agree. */
  sameArray?: boolean;
  device?: DeviceOption;
}

/** With `resident` or `promote`, described weights count as uploaded with those options. */
export interface ExplainLinearOptions
  extends Pick<LinearMethodOptions, 'activation' | 'route'>, WeightsOptions {
  /** x's. */
  shape: Shape;
  /** x's. 'float32' by default. */
  dtype?: Dtype;
  weights: Weights | { type: QuantizedType | Dtype; shape: Shape };
  /** Whether there is a gate. */
  gate?: boolean;
  device?: DeviceOption;
}

type ExplainedWeights = Weights | Tensor | { type: QuantizedType | Dtype; shape: Shape };

interface Common<Plan extends LayerPlan> {
  /** x's. */
  shape: Shape;
  /** x's. 'float32' by default. */
  dtype?: Dtype;
  /** Makes weights that are given as { type, shape } count as uploaded, not as host data. */
  resident?: boolean;
  route?: Plan['route'];
  device?: DeviceOption;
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
