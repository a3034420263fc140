// The public interface. docs/interface.md is its reference.
/// <reference lib="esnext.disposable" preserve="true" />
export { Device, type UploadOptions } from './device.js';
export { listDevices, openDevice, type DeviceId, type DeviceOption } from './devices.js';
export type { Dtype, TypedData } from './dtype.js';
export { BatchlinError, NotPositiveDefiniteError, type ErrorCode } from './errors.js';
export { explain, type Explanation } from './explain.js';
export type { ExplainOptions } from './explain-types.js';
export { Graph } from './graph.js';
export { pinned } from './host/pinned.js';
export type { HostArray, HostInput, HostOutput } from './host/types.js';
export { cholesky, choleskyEx, choleskyExSync, choleskySync } from './ops/cholesky/functions.js';
export type {
  CholeskyExResult,
  CholeskyMethodOptions,
  CholeskyOptions,
  CholeskyResult,
} from './ops/cholesky/types.js';
export { choleskyLogDet, choleskyLogDetSync } from './ops/factors/functions.js';
export type { LogDetMethodOptions, LogDetOptions } from './ops/factors/functions.js';
export { choleskyUpdate, choleskyUpdateSync } from './ops/factors/functions.js';
export { choleskyUpdateEx, choleskyUpdateExSync } from './ops/factors/functions.js';
export type { UpdateExResult, UpdateMethodOptions } from './ops/factors/functions.js';
export type { UpdateOptions, UpdateSettings } from './ops/factors/functions.js';
export type { ExplainFactorOptions, ExplainSolveOptions } from './explain-types.js';
export type { FactorPlan, UpdateRoute } from './plan/factors.js';
export type { JitterOptions } from './ops/cholesky/jitter.js';
export { linear, linearSync } from './ops/linear/functions.js';
export type { ExplainLinearOptions } from './explain-types.js';
export type { LinearMethodOptions, LinearOptions } from './ops/linear/functions.js';
export type { LinearPlan, LinearRoute } from './plan/linear.js';
export { feedForward, feedForwardSync } from './ops/layers/functions.js';
export { moeFeedForward, moeFeedForwardSync } from './ops/layers/functions.js';
export { moeRoute, moeRouteSync } from './ops/layers/functions.js';
export type { ExplainLayerOptions } from './explain-types.js';
export type { FeedForwardMethodOptions, FeedForwardOptions } from './ops/layers/types.js';
export type { MoeFeedForwardMethodOptions, MoeFeedForwardOptions } from './ops/layers/types.js';
export type { MoeRouteMethodOptions, MoeRouteOptions } from './ops/layers/types.js';
export type { GatedWeights, Routing } from './ops/layers/types.js';
export type { ExpertsPlan, RouterPlan, RouterRoute } from './plan/experts.js';
export type { FeedForwardPlan } from './plan/feed-forward.js';
export { matmul, matmulSync } from './ops/matmul/functions.js';
export type { ExplainMatmulOptions } from './explain-types.js';
export type { MatmulMethodOptions, MatmulOptions, MatmulResult } from './ops/matmul/types.js';
export type { MatmulPlan, MatmulPrecision, MatmulRoute } from './plan/matmul-types.js';
export type { CreatorOptions, RandnOptions } from './ops/strided/creators.js';
export type { OutOption } from './ops/strided/method-rules.js';
export type { ReduceOptions, RmsNormOptions } from './ops/strided/reductions.js';
export { dequantize, dequantizeSync, quantize, quantizeSync } from './ops/linear/quantize.js';
export type { DequantizeOptions, QuantizeOptions } from './ops/linear/quantize.js';
export {
  choleskyInverse,
  choleskyInverseSync,
  choleskySolve,
  choleskySolveSync,
} from './ops/solve/functions.js';
export {
  solveSpd,
  solveSpdSync,
  solveTriangular,
  solveTriangularSync,
} from './ops/solve/functions.js';
export { solveSpdEx, solveSpdExSync } from './ops/solve/functions.js';
export type { SolveOptions } from './ops/solve/functions.js';
export type { InverseSettings, SolveMethodOptions, SolveSettings } from './ops/solve/types.js';
export type { SpdExResult, SpdSettings, TriangularSettings } from './ops/solve/types.js';
export type { SolvePlan, SolveRoute, SpdRoute } from './plan/solve-types.js';
export { topK, topKSync, type ExplainTopKOptions } from './ops/top-k/functions.js';
export type { TopKMethodOptions, TopKOptions, TopKResult } from './ops/top-k/functions.js';
export type { TopKPlan, TopKRoute } from './plan/top-k.js';
export type { CholeskyPlan, CholeskyRoute, DeviceFacts, Precision } from './plan/types.js';
export type { QuantizedArray, QuantizedType } from './quantised/formats.js';
export { createRing, Ring } from './ring/ring.js';
export type { DeviceRing, HostRing, Lease, RingOptions } from './ring/ring.js';
export type { MemoryUse } from './runtime/addon.js';
export type { WatchOptions } from './runtime/watch.js';
export type { Shape } from './shape.js';
export { config, configure, type Config, type Switches, type SwitchSource } from './switches.js';
export type { SliceOptions } from './ops/strided/rearrange.js';
export { Tensor } from './tensor.js';
export { Weights, type WeightsOptions } from './weights.js';
