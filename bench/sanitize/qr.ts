// Launches every kernel of qr. Those that apply the reflectors of others are in eigh's and svd's.
import { withQrPlan } from '#internal';
import type { Device, QrPlan, QrResult, QrRoute } from 'batchlin';

import { generalMatrices } from '../../test/support/general-families.js';
import type { FloatType } from '../../test/support/oracle.js';
import { againstCpu, type Launch, type Section, type Sections } from './section.js';

type Case = [route: QrRoute, m: number, n: number, change?: Partial<QrPlan>];

const SMALL: Case[] = [
  ['tiny', 2, 2],
  ['tiny', 3, 4],
  ['warp', 11, 9],
  ['warp', 30, 41],
  ['warp', 32, 2],
  ...[9, 21, 50, 100, 200, 400, 700].map((m): Case => ['block', m, 10]),
  ['block', 13, 70],
  ['block', 64, 64],
  ['tree', 150, 7, { leafRows: 17 }],
];

const SMALL_FLOAT32: Case[] = [
  ['tiny', 7, 6],
  ['warp', 61, 35],
];

const WAVES: Case[] = [
  ['wave', 20, 45],
  ['wave', 135, 131, { strips: 3 }],
  ['wave', 270, 40, { strips: 1 }],
  ['wave', 130, 18, { tensorCores: false }],
  ['tree', 310, 20, { leafRows: 150 }],
];

/** The middle member is not finite. Only the reduced factors are unique, and so comparable. */
function launchOf([route, m, n, change]: Case, dtype: FloatType): Launch {
  const a = generalMatrices(['normal', 'normal', 'clustered'], [3, m, n], dtype);
  a.data[m * n + 1] = NaN;
  return {
    name: `${route}, ${m} × ${n}`,
    inputs: [a],
    unaligned: n % 4 !== 0,
    call([matrices], { kind }) {
      const factor = (): QrResult => {
        if (route !== 'tree' && m <= 300) matrices.qr({ route, mode: 'complete' });
        matrices.qr({ route, mode: 'r' });
        return matrices.qr({ route });
      };
      const { q, r } =
        kind === 'cuda' ? withQrPlan((plan) => ({ ...plan, ...change }), factor) : matrices.qr();
      return [q, r];
    },
  };
}

export function qrSections(device: Device): Sections {
  const section = (cases: Case[], ofFloat32: Case[] = []): Section =>
    againstCpu(device, (dtype) =>
      [...cases, ...(dtype === 'float32' ? ofFloat32 : [])].map((each) => launchOf(each, dtype)),
    );
  return new Map([
    ['qr', section(SMALL, SMALL_FLOAT32)],
    ['qr/wave', section(WAVES)],
  ]);
}
