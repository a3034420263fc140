// eigh and eigvalsh: the eigenvalues of symmetric matrices, with and without the vectors.
import type { Op } from '../../call/index.js';
import { requirePaired } from '../../labels.js';
import { checkFlag } from '../../options.js';
import { EIGH_PLANNER } from '../../plan/spectra.js';
import { SPECTRAL_CPU_ROUTES, type SpectralPlan } from '../../plan/spectra-types.js';
import { checkSquare } from '../../shape.js';
import { checkMatrices, routing } from './shared.js';

function eighOp(name: string, vectors: boolean): Op<SpectralPlan> {
  return {
    name,
    arity: 1,
    settings: ['upper', 'route'],
    takesOrder: true,
    cpuRoutes: SPECTRAL_CPU_ROUTES,
    check(take, [input], options) {
      requirePaired(input);
      const a = take.matrices(input, 'a', options);
      const upper = checkFlag(options.upper, 'upper');
      checkSquare(a.shape, 'a');
      const { members, batch, n, dtype } = checkMatrices(a);
      const values = { key: 'values', shape: [...members, n], dtype };
      return {
        inputs: [a],
        // A ring takes the first of the largest, which is thus `vectors` at n = 1 too.
        outputs: vectors ? [{ key: 'vectors', shape: a.shape, dtype }, values] : [values],
        items: n > 0 ? batch : 0,
        ...routing(EIGH_PLANNER, { batch, n, dtype, vectors }, options, (last) => [
          'eigh',
          [batch, n, upper, vectors, last],
        ]),
      };
    },
  };
}

export const EIGH = eighOp('eigh', true);
export const EIGVALSH = eighOp('eigvalsh', false);
