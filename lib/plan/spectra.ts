// Hands eigh, svd, lstsq and pinv to the planner for the device's kind, and weighs the two kinds.
import { invalid } from '../errors.js';
import { checkChoice } from '../options.js';
import type { Switches } from '../switches.js';
import { EIGH_GPU_ROUTES, eighPlanArguments, planGpuEigh } from './eigh-gpu.js';
import { LSTSQ_GPU_ROUTES, lstsqPlanArguments, pinvPlanArguments } from './lstsq-gpu.js';
import { planGpuLstsq, planGpuPinv } from './lstsq-gpu.js';
import { preferForWork, type Preference, type Traffic } from './placement.js';
import { planQr, qrPlanArguments, type QrPlan } from './qr.js';
import { SPECTRAL_CPU_ROUTES, type SpectralPlan } from './spectra-types.js';
import type { EighProblem, LstsqProblem, PinvProblem, SvdProblem } from './spectra-types.js';
import type { SpectralProblem } from './spectra-types.js';
import { planGpuSvd, SVD_GPU_ROUTES, svdPlanArguments } from './svd-gpu.js';
import { LAUNCH_MICROSECONDS } from './transfer.js';
import type { DeviceFacts } from './types.js';

/** The sizes of any of the four. */
export type Sizes = SpectralProblem &
  Partial<Pick<LstsqProblem & SvdProblem, 'm' | 'k' | 'matrices' | 'full'>>;

export type PlanArguments = readonly (number | boolean)[];

/** All but eigh have a plan for the QR of the matrix, or of its transpose if that is the taller. */
interface CpuPlan extends SpectralPlan {
  readonly firstQr?: QrPlan;
}

/** What differs among the four. */
export interface Planner<Problem> {
  readonly gpuRoutes: readonly string[];
  planGpu(problem: Problem, facts: DeviceFacts, switches: Switches): SpectralPlan;
  gpuArguments(plan: SpectralPlan): PlanArguments;
}

/** kLargestSpectralLanes of native/cpu/spectra/kernels.h, which bounds every matrix. */
const INTERLEAVED_LIMIT = 4096;
/** Past this many elements, lanes across the batch gain little, and a lone matrix loses much. */
const INTERLEAVED_BEST = 1024;
/** From this order on, a matrix that members share is worth factoring only once. */
const SHARED_FROM = 9;

export const EIGH_PLANNER: Planner<EighProblem> = {
  gpuRoutes: EIGH_GPU_ROUTES,
  planGpu: planGpuEigh,
  gpuArguments: eighPlanArguments,
};

export const SVD_PLANNER: Planner<SvdProblem> = {
  gpuRoutes: SVD_GPU_ROUTES,
  planGpu: planGpuSvd,
  gpuArguments: svdPlanArguments,
};

export const LSTSQ_PLANNER: Planner<LstsqProblem> = {
  gpuRoutes: LSTSQ_GPU_ROUTES,
  planGpu: planGpuLstsq,
  gpuArguments: lstsqPlanArguments,
};

export const PINV_PLANNER: Planner<PinvProblem> = {
  gpuRoutes: LSTSQ_GPU_ROUTES,
  planGpu: planGpuPinv,
  gpuArguments: pinvPlanArguments,
};

/** The batch's size never counts, nor the number of threads. Whether it shares its matrices does. */
function planOnCpu(sizes: Sizes, facts: DeviceFacts): CpuPlan {
  const { batch, matrices = batch, n, m = n, k = 0, dtype } = sizes;
  const forced = checkChoice(sizes.route, SPECTRAL_CPU_ROUTES, 'route on the CPU');
  const [long, short] = [Math.max(m, n), Math.min(m, n)];
  const elements = long * (sizes.full ? long : Math.max(short, k));
  if (forced === 'interleaved' && elements > INTERLEAVED_LIMIT) {
    const expected = `of at most ${INTERLEAVED_LIMIT} elements for route 'interleaved'`;
    throw invalid('ERR_OPTION', 'each matrix and result', expected, String(elements));
  }
  const isShared = matrices < batch && short >= SHARED_FROM;
  const route = forced ?? (elements <= INTERLEAVED_BEST && !isShared ? 'interleaved' : 'panel');
  const why = forced ? 'the route option forces it' : `${m} × ${n}`;
  const how =
    route === 'panel' ? 'a matrix at a time, by panels' : `one matrix in each ${facts.simd} lane`;
  const reason = `${why}: ${how}`;
  if (sizes.m === undefined) return { route, reason };
  const tall = { m: long, n: short, extra: m >= n ? k : 0 };
  return { route, reason, firstQr: planQr({ ...tall, batch: 1, dtype, mode: 'reduced' }, facts) };
}

export function planSpectral<Problem extends Sizes>(
  planner: Planner<Problem>,
  problem: Problem,
  facts: DeviceFacts,
  switches: Switches,
): SpectralPlan {
  if (facts.kind === 'cpu') return planOnCpu(problem, facts);
  checkChoice(problem.route, planner.gpuRoutes, 'route on a GPU');
  return planner.planGpu(problem, facts, switches);
}

/** As readTypeAndPlan in native/ops/spectra.h. */
export function planArguments<Problem>(
  planner: Planner<Problem>,
  plan: SpectralPlan,
  { kind }: DeviceFacts,
): PlanArguments {
  if (kind === 'cuda') return planner.gpuArguments(plan);
  const { route, firstQr }: CpuPlan = plan;
  const index = (SPECTRAL_CPU_ROUTES as readonly string[]).indexOf(route);
  return firstQr ? [index, ...qrPlanArguments(firstQr)] : [index];
}

/** A spectrum takes about as long as this many n³ operations of a product, on either kind. */
const SPECTRUM_COST = 100;
/** The same for a QR factorisation and its solve, in units of m n². */
const REFLECTION_COST = 8;
/** On a GPU the columns of a matrix come one after the other. */
const MICROSECONDS_PER_COLUMN = 6;

/** The microseconds on a GPU, however few the matrices. */
export function spectralLatency({ n, m = n }: Sizes): number {
  return LAUNCH_MICROSECONDS + MICROSECONDS_PER_COLUMN * Math.min(m, n);
}

export function preferForSpectral(sizes: Sizes, traffic: Traffic, cpu: DeviceFacts): Preference {
  const { batch, n, m = n, k, matrices = batch, dtype } = sizes;
  const [long, short] = [Math.max(m, n), Math.min(m, n)];
  const reflections = REFLECTION_COST * long * short * (matrices * short + batch * (k ?? 0));
  // As a rule, least squares need no spectrum.
  const flops = reflections + (k === undefined ? SPECTRUM_COST * batch * short ** 3 : 0);
  return preferForWork({ batch, flops, dtype, latency: spectralLatency(sizes) }, traffic, cpu);
}
