// Runs the groups of everyday work, after one run of the peer for all of them.
import { configure } from 'batchlin';

import type { Context } from '../context.js';
import { failed, type Failure, survivors } from '../failure.js';
import type { Options } from '../options.js';
import { owning } from '../owning.js';
import { SPEED_COLUMNS, speedCells, type Speed, speedOf } from '../products/group.js';
import { BALLAST } from '../products/trial.js';
import { parseTuning } from '../products/tuning.js';
import { type Outcomes, outcomesOf } from '../pytorch.js';
import { figure, geometricMean, type Print } from '../report.js';
import { Table } from '../table.js';
import { efforts } from '../timing.js';
import { isGpu } from '../workload.js';
import { arrays } from './arrays.js';
import { MICROSECONDS } from './draw.js';
import { ANSWER_SAMPLES, jobs } from './jobs.js';
import { methods } from './methods.js';
import { products } from './products.js';
import type { Case, Measured, PeerResult, Suite } from './suite.js';
import { triangular } from './triangular.js';

const suites = { jobs, products, methods, arrays, triangular } satisfies Record<string, Suite>;

export type EverydayGroup = keyof typeof suites;

type Figures = Measured & Speed;
type Row = Case & { label: string; plan: string } & (Figures | Failure);

function casesOf(suite: Suite, { device }: Context, options: Options): Case[] {
  const { seed, scale, dtype, only } = options;
  return suite
    .cases({ seed, scale, kind: device.kind })
    .filter((one) => one.dtype === (dtype ?? one.dtype) && (only?.test(suite.label(one)) ?? true));
}

function askPeer(context: Context, options: Options, cases: Case[]): Promise<Outcomes<PeerResult>> {
  const { device } = context;
  const setting = {
    library: options.peer ?? (isGpu(device) ? 'pytorch' : 'numpy'),
    threads: device.facts.threads,
    efforts: { job: efforts.jobs, call: efforts.everyday },
    ballast: BALLAST,
    samples: ANSWER_SAMPLES,
  };
  return outcomesOf(context, 'everyday/time_peer.py', setting, cases);
}

/** Prints and gives the speed-ups of each plan: for each type, and then over all of them. */
function summarise(print: Print, group: string, rows: Row[]): object[] {
  const plans = [...new Set(rows.map(({ plan }) => plan))];
  const types = [...new Set(rows.map(({ dtype }) => dtype))];
  return plans.flatMap((plan) =>
    [...types, ...(types.length > 1 ? ['all'] : [])].flatMap((dtype) => {
      const [good, caveat] = survivors(
        rows.filter((row) => row.plan === plan && (dtype === 'all' || row.dtype === dtype)),
      );
      const compared = good.flatMap(({ speedUp, ...row }) => (speedUp ? { ...row, speedUp } : []));
      if (compared.length === 0) return [];
      const mean = geometricMean(compared.map(({ speedUp }) => speedUp));
      const worst = compared.reduce((a, b) => (b.speedUp < a.speedUp ? b : a));
      const worstCase = `${worst.label} (${worst.dtype})`;
      const alone = good.length - compared.length;
      print(
        `${group}, ${dtype}${plans.length > 1 ? `, ${plan}` : ''}, ${compared.length} rows: ` +
          `geometric mean ${figure(mean)}×, worst ${figure(worst.speedUp)}× at ${worstCase}` +
          caveat +
          (alone > 0 ? `, leaving out ${alone} with no peer's time` : ''),
      );
      const count = compared.length;
      return { plan, dtype, count, geometricMean: mean, worst: worst.speedUp, worstCase };
    }),
  );
}

function cells(figures: Figures): string[] {
  const { error, route = '' } = figures;
  return [...speedCells(figures), error === undefined ? '-' : figure(error), route];
}

async function runGroup(
  group: EverydayGroup,
  cases: Case[],
  peer: Outcomes<PeerResult>,
  { device, print }: Context,
  options: Options,
): Promise<object> {
  const suite: Suite = suites[group];
  const asked = options.route?.split(',').map(parseTuning) ?? options.tunings;
  const tunings = suite.routed ? asked : [parseTuning('planned')];
  const widest = (texts: string[]): number => -Math.max(...texts.map((text) => text.length));
  print(`\n${group}${peer.title ? `, against ${peer.title}` : ''}: ${suite.caption}`);
  const table = new Table(print, [
    [group, widest([group, ...cases.map((one) => suite.label(one))])],
    ['type', -7],
    ['plan', widest(tunings.map(({ name }) => name))],
    ...SPEED_COLUMNS,
    ['error', 6],
    ['route', -5],
  ]);

  const rows: Row[] = [];
  let dropped = 0;
  for (const one of cases) {
    const [label, outcome] = [suite.label(one), peer.of(one)];
    const result = outcome && !failed(outcome) ? outcome : undefined;
    if (suite.dropsShort && result && result.microseconds < MICROSECONDS.least * options.scale) {
      dropped++;
      continue;
    }
    for (const tuning of tunings) {
      const measure = (): Promise<Figures> =>
        owning(async (own) => {
          const measuring = { device, own, tuning, peer: result, steps: options.steps };
          const measured = await suite.measure(one, measuring);
          return {
            ...measured,
            ...speedOf(measured.microseconds, suite.work(one), result?.microseconds),
          };
        });
      const key = { ...one, label, plan: tuning.name };
      const row: Row = await table.row(key, [label, one.dtype, tuning.name], measure, cells);
      for (const step of failed(row) ? [] : (row.steps ?? [])) {
        print(`${figure(step.microseconds).padStart(10)} µs  ${step.call}`);
      }
      rows.push(row);
    }
    if (outcome && failed(outcome)) print(`  No peer's time: ${outcome.failure}`);
  }
  if (dropped > 0) print(`${dropped} more took the peer too little time to count`);
  const { seed, scale } = options;
  return { peer: peer.title, seed, scale, dropped, rows, summaries: summarise(print, group, rows) };
}

/** Each group's results under its name. */
export async function runEverydayGroups(
  groups: EverydayGroup[],
  context: Context,
  options: Options,
): Promise<Partial<Record<EverydayGroup, object>>> {
  const cases = groups.map((group) => casesOf(suites[group], context, options));
  if (cases.flat().length === 0) throw new Error('--only and --dtype leave no case to run');
  const peer = await askPeer(context, options, cases.flat());
  const results: Partial<Record<EverydayGroup, object>> = {};
  configure({ cublasLt: false });
  try {
    for (const [i, group] of groups.entries()) {
      if (cases[i].length > 0)
        results[group] = await runGroup(group, cases[i], peer, context, options);
    }
  } finally {
    configure({ cublasLt: undefined });
  }
  return results;
}
