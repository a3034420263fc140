// The public interface. docs/interface.md is its reference.
/// <reference lib="esnext.disposable" preserve="true" />
export { Device, type UploadOptions } from './device.js';
export { listDevices, openDevice, type DeviceId, type DeviceOption } from './devices.js';
export type { Dtype, TypedData } from './dtype.js';
export {
  BatchlinError,
  NotPositiveDefiniteError,
  SingularMatrixError,
  type ErrorCode,
} from './errors.js';
export { explain, type Explanation } from './explain.js';
export type {
  ExplainFactorOptions,
  ExplainLayerOptions,
  ExplainLinearOptions,
  ExplainMatmulOptions,
  ExplainOptions,
  ExplainSolveOptions,
} from './explain-types.js';
export { Graph } from './graph.js';
export { format, toArray, type FormatOptions, type Nested } from './host/looking.js';
export { pinned } from './host/pinned.js';
export type { HostArray, HostInput, HostOutput, IntegerInput } from './host/types.js';
export {
  cholesky,
  choleskyEx,
  choleskyExSync,
  choleskySync,
  type CholeskyExResult,
  type CholeskyMethodOptions,
  type CholeskyOptions,
  type CholeskyResult,
} from './ops/cholesky/functions.js';
export type { JitterOptions } from './ops/cholesky/jitter.js';
export {
  choleskyLogDet,
  choleskyLogDetSync,
  choleskyPivoted,
  choleskyPivotedSync,
  choleskyUpdate,
  choleskyUpdateEx,
  choleskyUpdateExSync,
  choleskyUpdateSync,
  type LogDetMethodOptions,
  type LogDetOptions,
  type UpdateExResult,
  type UpdateMethodOptions,
  type UpdateOptions,
  type UpdateSettings,
  type ExplainPivotedOptions,
  type PivotedMethodOptions,
  type PivotedOptions,
  type PivotedResult,
  type PivotedSettings,
} from './ops/factors/functions.js';
export type { PivotedPlan, PivotedRoute } from './plan/pivoted.js';
export type {
  Equations,
  SegmentEquationsOptions,
  SegmentGramOptions,
  SegmentSumOptions,
} from './ops/segments/methods.js';
export {
  feedForward,
  feedForwardSync,
  moeFeedForward,
  moeFeedForwardSync,
  moeRoute,
  moeRouteSync,
  type FeedForwardMethodOptions,
  type FeedForwardOptions,
  type GatedWeights,
  type MoeFeedForwardMethodOptions,
  type MoeFeedForwardOptions,
  type MoeRouteMethodOptions,
  type MoeRouteOptions,
  type Routing,
} from './ops/layers/functions.js';
export {
  linear,
  linearSync,
  type LinearMethodOptions,
  type LinearOptions,
} from './ops/linear/functions.js';
export {
  dequantize,
  dequantizeSync,
  quantize,
  quantizeSync,
  type DequantizeOptions,
  type QuantizeOptions,
} from './ops/linear/quantize.js';
export {
  det,
  detSync,
  inv,
  invEx,
  invExSync,
  invSync,
  lu,
  luSolve,
  luSolveSync,
  luSync,
  rcond,
  rcondSync,
  slogdet,
  slogdetSync,
  solve,
  solveEx,
  solveExSync,
  solveSync,
  type ExplainLuOptions,
  type GeneralSolveSettings,
  type InvExResult,
  type InvSettings,
  type LuMethodOptions,
  type LuOptions,
  type LuResult,
  type LuSettings,
  type LuSolveSettings,
  type SlogdetResult,
  type SolveExResult,
} from './ops/lu/functions.js';
export {
  matmul,
  matmulSync,
  type MatmulMethodOptions,
  type MatmulOptions,
  type MatmulResult,
} from './ops/matmul/functions.js';
export {
  choleskyInverse,
  choleskyInverseSync,
  choleskySolve,
  choleskySolveSync,
  solveSpd,
  solveSpdEx,
  solveSpdExSync,
  solveSpdSync,
  solveTriangular,
  solveTriangularSync,
  type InverseSettings,
  type SolveMethodOptions,
  type SolveOptions,
  type SolveSettings,
  type SpdExResult,
  type SpdSettings,
  type TriangularSettings,
} from './ops/solve/functions.js';
export {
  eigh,
  eighSync,
  eigvalsh,
  eigvalshSync,
  lstsq,
  lstsqSync,
  pinv,
  pinvSync,
  svd,
  svdSync,
  svdvals,
  svdvalsSync,
  type EighResult,
  type EighSettings,
  type ExplainSpectralOptions,
  type LstsqResult,
  type LstsqSettings,
  type PinvSettings,
  type SpectralMethodOptions,
  type SpectralOptions,
  type SpectralSettings,
  type SvdResult,
  type SvdSettings,
} from './ops/spectra/functions.js';
export {
  qr,
  qrSync,
  type ExplainQrOptions,
  type QrMethodOptions,
  type QrOptions,
  type QrResult,
  type QrSettings,
} from './ops/qr/functions.js';
export type { ArangeOptions, CreatorOptions, RandnOptions } from './ops/strided/creators.js';
export type { OutOption } from './ops/strided/method-rules.js';
export type { AxisOptions } from './ops/strided/picking.js';
export type { SliceOptions, WindowsOptions } from './ops/strided/rearrange.js';
export type { Averaged, Axes, ReduceOptions, RmsNormOptions } from './ops/strided/reductions.js';
export {
  topK,
  topKSync,
  type ExplainTopKOptions,
  type TopKMethodOptions,
  type TopKOptions,
  type TopKResult,
} from './ops/top-k/functions.js';
export type { ExpertsPlan, RouterPlan, RouterRoute } from './plan/experts.js';
export type { FactorPlan, UpdateRoute } from './plan/factors.js';
export type { FeedForwardPlan } from './plan/feed-forward.js';
export type { LinearPlan, LinearRoute } from './plan/linear.js';
export type { LuPlan, LuRoute } from './plan/lu-types.js';
export type { MatmulPlan, MatmulPrecision, MatmulRoute } from './plan/matmul-types.js';
export type { QrMode, QrPlan, QrRoute } from './plan/qr-types.js';
export type { SolvePlan, SolveRoute, SpdRoute } from './plan/solve-types.js';
export type { SpectralPlan } from './plan/spectra-types.js';
export type { TopKPlan, TopKRoute } from './plan/top-k.js';
export type { CholeskyPlan, CholeskyRoute, DeviceFacts, Precision } from './plan/types.js';
export type { QuantizedArray, QuantizedType } from './quantised/formats.js';
export {
  Ring,
  createRing,
  type DeviceRing,
  type HostRing,
  type Lease,
  type RingOptions,
} from './ring/ring.js';
export type { MemoryUse } from './runtime/addon.js';
export type { WatchOptions } from './runtime/watch.js';
export type { Shape } from './shape.js';
export { config, configure, type Config, type SwitchSource, type Switches } from './switches.js';
export { Tensor } from './tensor.js';
export { Weights, type WeightsOptions } from './weights.js';
