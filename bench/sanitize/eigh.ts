// Small problems that between them launch every kernel of eigh.
import type { Device, HostArray } from 'batchlin';

import { symmetricMatrices } from '../../test/support/general-families.js';
import type { FloatType } from '../../test/support/oracle.js';
import { isGpu } from '../workload.js';
import { againstCpu, type Launch, type Section, type Sections } from './section.js';

type Size = [route: string, batch: number, n: number];

const SMALL: Size[] = [
  ['tiny', 70, 3],
  ['tiny', 5, 4],
  ['tiny', 3, 9],
  ['block', 5, 11],
  ['block', 3, 32],
  ['block', 3, 41],
  ['block', 1, 67],
];
const HELD: Size[] = [
  ['resident', 3, 2],
  ['resident', 3, 37],
  ['spread', 2, 21],
  ['resident', 1, 133],
];
const STREAMED: Size[] = [['streamed', 2, 70]];

/** The second matrix has a NaN on its diagonal. */
function matrices(batch: number, n: number, dtype: FloatType): HostArray {
  const a = symmetricMatrices('normal', [batch, n, n], dtype);
  if (batch > 1) a.data[n * n] = NaN;
  return a;
}

function sectionOf(sizes: Size[], device: Device): Section {
  return againstCpu(device, (dtype) =>
    sizes.map(([route, batch, n], index): Launch => {
      const upper = index % 2 === 1;
      return {
        name: `eigh ${route} ${batch}x${n}`,
        inputs: [matrices(batch, n, dtype)],
        unaligned: index % 3 === 0,
        call([a], on) {
          const options = { upper, route: isGpu(on) ? route : undefined };
          const { values, vectors } = a.eigh(options);
          return [values, vectors, a.eigvalsh(options)];
        },
      };
    }),
  );
}

export function eighSections(device: Device): Sections {
  return new Map([
    ['eigh/small', sectionOf(SMALL, device)],
    ['eigh/held', sectionOf(HELD, device)],
    ['eigh/streamed', sectionOf(STREAMED, device)],
  ]);
}
