// The public interface. docs/interface.md is its reference.
/// <reference lib="esnext.disposable" preserve="true" />
export { Device, type UploadOptions } from './device.js';
export { listDevices, openDevice, type DeviceId, type DeviceOption } from './devices.js';
export type { Dtype, TypedData } from './dtype.js';
export { BatchlinError, NotPositiveDefiniteError, type ErrorCode } from './errors.js';
export { explain, type ExplainOptions, type Explanation } from './explain.js';
export { Graph } from './graph.js';
export { pinned } from './host/pinned.js';
export type { HostArray, HostInput, HostOutput } from './host/types.js';
export { cholesky, choleskyEx, choleskyExSync, choleskySync } from './ops/cholesky.js';
export type {
  CholeskyExResult,
  CholeskyMethodOptions,
  CholeskyOptions,
  CholeskyResult,
} from './ops/cholesky-options.js';
export { choleskyLogDet, choleskyLogDetSync } from './ops/cholesky-log-det.js';
export type { LogDetMethodOptions, LogDetOptions } from './ops/cholesky-log-det.js';
export { choleskyUpdate, choleskyUpdateSync } from './ops/cholesky-update.js';
export type { UpdateExResult, UpdateMethodOptions } from './ops/cholesky-update.js';
export type { UpdateOptions, UpdateSettings } from './ops/cholesky-update.js';
export type { ExplainFactorOptions, ExplainSolveOptions } from './ops/factor-explain.js';
export type { FactorPlan, UpdateRoute } from './plan/factors.js';
export type { JitterOptions } from './ops/jitter.js';
export { linear, linearSync } from './ops/linear.js';
export type { ExplainLinearOptions } from './ops/linear-explain.js';
export type { LinearMethodOptions, LinearOptions } from './ops/linear-options.js';
export type { LinearPlan, LinearRoute } from './plan/linear.js';
export { feedForward, feedForwardSync } from './ops/feed-forward.js';
export { moeFeedForward, moeFeedForwardSync } from './ops/moe-feed-forward.js';
export { moeRoute, moeRouteSync } from './ops/moe-route.js';
export type { ExplainLayerOptions } from './ops/layer-explain.js';
export type { FeedForwardMethodOptions, FeedForwardOptions } from './ops/layer-types.js';
export type { MoeFeedForwardMethodOptions, MoeFeedForwardOptions } from './ops/layer-types.js';
export type { MoeRouteMethodOptions, MoeRouteOptions } from './ops/layer-types.js';
export type { GatedWeights, Routing } from './ops/layer-types.js';
export type { ExpertsPlan, RouterPlan, RouterRoute } from './plan/experts.js';
export type { FeedForwardPlan } from './plan/feed-forward.js';
export { matmul, matmulSync } from './ops/matmul.js';
export type { ExplainMatmulOptions } from './ops/matmul-explain.js';
export type { MatmulMethodOptions, MatmulOptions, MatmulResult } from './ops/matmul-options.js';
export type { MatmulPlan, MatmulPrecision, MatmulRoute } from './plan/matmul-types.js';
export type { CreatorOptions, RandnOptions } from './ops/creators.js';
export type { OutOption } from './ops/method-rules.js';
export type { ReduceOptions, RmsNormOptions } from './ops/reductions.js';
export { dequantize, dequantizeSync, quantize, quantizeSync } from './ops/quantize.js';
export type { DequantizeOptions, QuantizeOptions } from './ops/quantize.js';
export {
  choleskyInverse,
  choleskyInverseSync,
  choleskySolve,
  choleskySolveSync,
} from './ops/solve.js';
export { solveSpd, solveSpdSync, solveTriangular, solveTriangularSync } from './ops/solve.js';
export type { SolveOptions } from './ops/solve.js';
export type { InverseSettings, SolveMethodOptions, SolveSettings } from './ops/solve-options.js';
export type { SpdExResult, SpdSettings, TriangularSettings } from './ops/solve-options.js';
export type { SolvePlan, SolveRoute, SpdRoute } from './plan/solve-types.js';
export { topK, topKSync, type ExplainTopKOptions } from './ops/top-k.js';
export type { TopKMethodOptions, TopKOptions, TopKResult } from './ops/top-k.js';
export type { TopKPlan, TopKRoute } from './plan/top-k.js';
export type { CholeskyPlan, CholeskyRoute, DeviceFacts, Precision } from './plan/types.js';
export type { QuantizedArray, QuantizedType } from './quantised/formats.js';
export { createRing, Ring } from './ring/ring.js';
export type { DeviceRing, HostRing, Lease, RingOptions } from './ring/ring.js';
export type { MemoryUse } from './runtime/addon.js';
export type { WatchOptions } from './runtime/watch.js';
export type { Shape } from './shape.js';
export { config, configure, type Config, type Switches, type SwitchSource } from './switches.js';
export { Tensor } from './tensor.js';
export { Weights, type WeightsOptions } from './weights.js';
