// Launches every kernel of the sums over groups of rows.
import type { Device } from 'batchlin';

import { nameOf, problemOf, RECIPES } from '../../test/segments/oracle.js';
import type { FloatType } from '../../test/support/oracle.js';
import { againstCpu, type Launch, type Section } from './section.js';

function launches(dtype: FloatType): Launch[] {
  return RECIPES.map((recipe, at) => {
    const { method, x, offsets, options } = problemOf(recipe, dtype);
    return {
      name: nameOf(recipe),
      inputs: [x, offsets, ...Object.values(options)],
      unaligned: at % 3 === 0,
      call([rows, groups, ...rest]) {
        const given = Object.fromEntries(Object.keys(options).map((key, i) => [key, rest[i]]));
        if (method === 'segmentSum') return rows.segmentSum(groups, given);
        return rows.segmentGram(groups, given);
      },
    };
  });
}

function equations(dtype: FloatType): Launch[] {
  return RECIPES.filter(({ method, other }) => method === 'segmentGram' && !other).map((recipe) => {
    const { x, offsets, options } = problemOf({ ...recipe, other: 1, weights: true }, dtype);
    return {
      name: `the equations of ${nameOf(recipe)}`,
      inputs: [x, offsets, ...Object.values(options)],
      call([rows, groups, y, weights, indices]) {
        const given = { ridge: 2, indices, ...(recipe.weights && { weights }) };
        const { a, b } = rows.segmentEquations(groups, y.reshape([-1]), given);
        return [a, b];
      },
    };
  });
}

export function segmentsSection(device: Device): Section {
  return againstCpu(device, (dtype) => [...launches(dtype), ...equations(dtype)]);
}
