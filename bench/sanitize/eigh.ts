// Small problems that between them launch every kernel of eigh.
import type { Device, HostArray } from 'batchlin';

import { symmetricMatrices } from '../../test/support/general-families.js';
import type { FloatType } from '../../test/support/oracle.js';
import { isGpu } from '../workload.js';
import { againstCpu, type Launch, type Section } from './section.js';

const SIZES: [route: string, batch: number, n: number][] = [
  ['tiny', 70, 3],
  ['tiny', 5, 4],
  ['tiny', 5, 5],
  ['tiny', 3, 9],
  ['block', 5, 11],
  ['block', 3, 32],
  ['block', 3, 41],
  ['block', 3, 67],
  ['resident', 3, 2],
  ['resident', 3, 37],
  ['spread', 3, 45],
  ['streamed', 3, 70],
  ['streamed', 1, 131],
];

/** The second matrix has a NaN on its diagonal. */
function matrices(batch: number, n: number, dtype: FloatType): HostArray {
  const a = symmetricMatrices('normal', [batch, n, n], dtype);
  if (batch > 1) a.data[n * n] = NaN;
  return a;
}

export function eighSection(device: Device): Section {
  return againstCpu(device, (dtype) =>
    SIZES.map(([route, batch, n], index): Launch => {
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
