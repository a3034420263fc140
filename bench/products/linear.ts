// Quantised weights with FP16 activations, against cuBLAS with FP16 weights.
import { quantizedTypes } from '../../test/support/blocks.js';
import { survivors, type Failure } from '../failure.js';
import { owning } from '../owning.js';
import { figure, geometricMean } from '../report.js';
import { Table } from '../table.js';
import { isGpu, ROTATION_BYTES } from '../workload.js';
import {
  type Figures,
  figuresOf,
  type Group,
  type PeerJob,
  type PeerTimes,
  planColumn,
  type ProductContext,
  SPEED_COLUMNS,
  speedCells,
} from './group.js';
import { type Layer, linearTrial, uploadLayer, type WeightsProblem } from './linear-trial.js';
import { timeTrial } from './trial.js';

interface Case extends WeightsProblem {
  /** The values of M. */
  rows: number[];
}

type Row = { weights: string; n: number; k: number; m: number; plan: string } & (Figures | Failure);

function casesOf({ device, rows: chosen }: ProductContext): Case[] {
  const [narrow, wide] = isGpu(device) ? [4096, 14336] : [256, 1024];
  const square = { n: narrow, k: narrow };
  const shapes = [square, { n: wide, k: narrow }, { n: narrow, k: wide }];
  const among = (rows: number[]): number[] => rows.filter((m) => chosen?.includes(m) ?? true);
  const cases: Case[] = [
    ...shapes.map((shape): Case => ({
      type: 'Q4_K',
      ...shape,
      rows: chosen ?? [1, 4, 16, 64, 512],
    })),
    ...shapes.map((shape): Case => ({
      type: 'Q4_K',
      ...shape,
      promote: 'float16',
      rows: among([512]),
    })),
    ...quantizedTypes
      .filter((type) => type !== 'Q4_K')
      .map((type) => ({
        type,
        ...square,
        rows: among([1, 512]),
      })),
  ];
  return cases.filter(({ rows }) => rows.length > 0);
}

function rotationOf({ device }: ProductContext): number {
  return isGpu(device) ? ROTATION_BYTES : 0;
}

function peerJob(context: ProductContext, { n, k }: Case, m: number): PeerJob {
  return { op: 'linear', m, n, k, rotation: rotationOf(context) };
}

function cells(figures: Figures): string[] {
  return [...speedCells(figures), figures.error.toExponential(1), figures.route];
}

function measureCase(
  context: ProductContext,
  one: Case,
  peerTimes: PeerTimes,
  table: Table,
): Promise<Row[]> {
  const { device, normals, tunings } = context;
  const { n, k } = one;
  const weights = one.promote ? `${one.type} promoted` : one.type;
  return owning(async (own) => {
    // Made within a row, so that a failure is that row's.
    let uploading: Promise<Layer> | undefined;
    const rows: Row[] = [];
    for (const m of one.rows) {
      for (const tuning of tunings) {
        const measure = async (): Promise<Figures> => {
          const layer = await (uploading ??= uploadLayer(device, one, rotationOf(context), own));
          const trial = await linearTrial(layer, { m, dtype: 'float16' }, normals, own);
          const work = { bytes: layer.bytes, operations: 2 * m * n * k };
          return figuresOf(
            await timeTrial(trial, tuning),
            work,
            peerTimes(peerJob(context, one, m)),
          );
        };
        const names = [weights, `${n}x${k}`, String(m), tuning.name];
        rows.push(await table.row({ weights, n, k, m, plan: tuning.name }, names, measure, cells));
      }
    }
    return rows;
  });
}

/** Prints the geometric means over the shapes, wherever there are several. */
function summarise(rows: Row[], { print }: ProductContext): object[] {
  const titleOf = ({ weights, m, plan }: Row): string => `${weights}, M = ${m}, ${plan}`;
  return [...new Set(rows.map(titleOf))].flatMap((title) => {
    const members = rows.filter((row) => titleOf(row) === title);
    const [good, caveat] = survivors(members);
    if (members.length === 1 || good.length === 0) return [];
    const microseconds = geometricMean(good.map((row) => row.microseconds));
    const speedUp = geometricMean(good.map((row) => row.speedUp ?? NaN)) || undefined;
    const ratio = speedUp ? `, ${figure(speedUp)}× FP16 weights` : '';
    print(`${title}: geometric mean ${figure(microseconds)} µs${ratio}${caveat}`);
    const { weights, m, plan } = members[0];
    return { weights, m, plan, shapes: good.length, microseconds, speedUp };
  });
}

export const linear: Group = {
  peerJobs: (context) =>
    casesOf(context).flatMap((one) => one.rows.map((m) => peerJob(context, one, m))),

  async run(context, peerTimes) {
    const table = new Table(context.print, [
      ['linear', -13],
      ['N x K', -10],
      ['M', 4],
      planColumn(context),
      ...SPEED_COLUMNS,
      ['error', 7],
      ['route', -5],
    ]);
    const rows: Row[] = [];
    for (const one of casesOf(context)) {
      rows.push(...(await measureCase(context, one, peerTimes, table)));
    }
    return { rows, geometricMeans: summarise(rows, context) };
  },
};
