// What the descriptions of eigh, svd, lstsq and pinv share.
import { edited, planEdits, type Job, type Operand } from '../../call/index.js';
import { checkMatrixType, DTYPE_CODES, type MatrixType } from '../../dtype.js';
import { invalid } from '../../errors.js';
import { checkChoice, type RawOptions } from '../../options.js';
import { planArguments, planSpectral, preferForSpectral } from '../../plan/spectra.js';
import { spectralLatency, type Planner, type Sizes } from '../../plan/spectra.js';
import { SPECTRAL_CPU_ROUTES, type SpectralPlan } from '../../plan/spectra-types.js';
import type { Launch, SpectralArguments } from '../../runtime/operations.js';
import { batchAxesOf, elementsOf, formatShape } from '../../shape.js';
import { switches } from '../../switches.js';

export interface Matrices {
  /** The batch axes, and their product. */
  readonly members: number[];
  readonly batch: number;
  readonly m: number;
  readonly n: number;
  readonly dtype: MatrixType;
}

export function checkMatrices({ name, shape, dtype }: Operand): Matrices {
  const type = checkMatrixType(dtype, name);
  if (shape.length < 2)
    throw invalid('ERR_SHAPE', name, 'of shape [..., m, n]', formatShape(shape));
  const members = batchAxesOf(shape);
  const [m, n] = shape.slice(-2);
  return { members, batch: elementsOf(members), m, n, dtype: type };
}

/** The part of a job that plans and launches it. `launch` gets the arguments that end the list. */
export function routing<Problem extends Sizes>(
  planner: Planner<Problem>,
  sizes: Problem,
  options: RawOptions,
  launch: (last: SpectralArguments) => Launch,
): Pick<Job<SpectralPlan>, 'prefer' | 'plan' | 'launch' | 'latency'> {
  const { batch, n, m, matrices = batch, dtype } = sizes;
  const route = checkChoice(options.route, [...SPECTRAL_CPU_ROUTES, ...planner.gpuRoutes], 'route');
  // A planner's sizes are at least 1.
  const least = { batch: batch || 1, matrices: matrices || 1, m: m === 0 ? 1 : m, n: n || 1 };
  const problem = { ...sizes, ...least, route };
  return {
    prefer: (traffic, cpu) => preferForSpectral(sizes, traffic, cpu),
    plan: ({ facts }) =>
      edited(planSpectral(planner, problem, facts, switches()), planEdits.spectral),
    launch: (plan, { facts }) => launch([DTYPE_CODES[dtype], planArguments(planner, plan, facts)]),
    latency: () => spectralLatency(sizes),
  };
}
