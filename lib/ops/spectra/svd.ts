// svd and svdvals: the singular values, with and without the vectors.
import type { Op, Output } from '../../call/index.js';
import { checkFlag } from '../../options.js';
import { SVD_PLANNER } from '../../plan/spectra.js';
import { SPECTRAL_CPU_ROUTES, type SpectralPlan } from '../../plan/spectra-types.js';
import { checkShape } from '../../shape.js';
import { checkMatrices, routing } from './shared.js';

function svdOp(name: string, vectors: boolean): Op<SpectralPlan> {
  return {
    name,
    arity: 1,
    settings: vectors ? ['full', 'route'] : ['route'],
    takesOrder: true,
    cpuRoutes: SPECTRAL_CPU_ROUTES,
    check(take, [input], options) {
      const a = take.matrices(input, 'a', options);
      const full = checkFlag(options.full, 'full');
      const { members, batch, m, n, dtype } = checkMatrices(a);
      const r = Math.min(m, n);
      const output = (key: string, ...sides: number[]): Output => {
        return { key, shape: checkShape([...members, ...sides], key), dtype };
      };
      const s = output('s', r);
      return {
        inputs: [a],
        outputs: vectors ? [output('u', m, full ? m : r), s, output('vt', full ? n : r, n)] : [s],
        // A matrix without elements still has a full basis on its other side.
        items: (full ? m + n : r) > 0 ? batch : 0,
        ...routing(SVD_PLANNER, { batch, m, n, dtype, vectors, full }, options, (last) => [
          'svd',
          [batch, m, n, vectors, full, last],
        ]),
      };
    },
  };
}

export const SVD = svdOp('svd', true);
export const SVDVALS = svdOp('svdvals', false);
