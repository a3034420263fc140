// Launches every kernel of segmentSum and segmentGram.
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

export function segmentsSection(device: Device): Section {
  return againstCpu(device, launches);
}
