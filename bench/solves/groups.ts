// Runs the groups of what is done with a factor, after one run of PyTorch for all of them.
import type { Device } from 'batchlin';

import type { Context } from '../context.js';
import { failed, messageOf, survivors, type Failure } from '../failure.js';
import { owning } from '../owning.js';
import { figure, geometricMean } from '../report.js';
import { label, parseShapes, selectCases, type Shape } from '../shapes.js';
import { peerCells, Table } from '../table.js';
import { isGpu } from '../workload.js';
import { timeCusolver, timeSolve, timeUpdate, type Way } from './measure.js';
import { type Operands, type PeerOutcome, prepare, type Problem, type Time } from './problem.js';
import { askPyTorch, type PyTorchOutcomes } from './pytorch.js';

type SolveGroup = Problem['op'] | 'refined';

interface Group {
  problems: Problem[];
  peer: 'PyTorch' | 'cuSOLVER' | 'factoring again';
}

interface Figures extends Time {
  peer?: PeerOutcome;
  speedUp?: number;
}

type Row = Problem & Way & (Figures | Failure);

/** On the CPU the shapes are small, and serve to try the benchmark itself. */
function groupsOn(device: Device): Record<SolveGroup, Group> {
  const shapes = (gpu: string, cpu: string): Shape[] => parseShapes(isGpu(device) ? gpu : cpu);
  const inBothTypes = (op: Problem['op'], list: Shape[], k: (n: number) => number): Problem[] =>
    (['float32', 'float64'] as const).flatMap((dtype) =>
      list.map(({ batch, n }) => ({ op, batch, n, k: k(n), dtype })),
    );
  const spd = (list: Shape[], dtype: Problem['dtype']): Problem[] =>
    list.map(({ batch, n }) => ({ op: 'solveSpd', batch, n, k: 1, dtype }));
  const offGrid = isGpu(device) ? selectCases('cuda', ['off-grid']) : parseShapes('4096x6 4x100');
  const factors = shapes('1024x32 256x128 1x4096', '64x32 1x200');
  return {
    solveSpd: { peer: 'PyTorch', problems: spd(offGrid, 'float32') },
    choleskySolve: {
      peer: 'PyTorch',
      problems: inBothTypes('choleskySolve', shapes('256x128 1x10000', '4x128 1x300'), (n) =>
        n > 128 ? n / 10 : n,
      ),
    },
    refined: {
      peer: 'cuSOLVER',
      problems: spd(shapes('1x4096 1x8192 1x16384 1x32768', '1x300'), 'float64'),
    },
    choleskyInverse: {
      peer: 'PyTorch',
      problems: inBothTypes('choleskyInverse', factors, (n) => n),
    },
    choleskyUpdate: {
      peer: 'factoring again',
      problems: [1, 16].flatMap((k) => inBothTypes('choleskyUpdate', factors, () => k)),
    },
  };
}

/** Route 'refined' is forced, so that the rows show where it starts to pay. The CPU has none. */
function waysOf(group: SolveGroup, device: Device): Way[] {
  if (group !== 'refined') return [{}];
  return [
    { precision: 'full' },
    { precision: 'float32', route: isGpu(device) ? 'refined' : undefined },
  ];
}

function cells({ microseconds, error, variant, peer, speedUp }: Figures): string[] {
  const other = peer && !failed(peer) ? peer : undefined;
  const note = peer && `; peer ${failed(peer) ? `FAILED: ${peer.failure}` : peer.variant}`;
  return [
    figure(microseconds),
    ...peerCells(other?.microseconds, speedUp),
    error.toPrecision(2),
    other ? other.error.toPrecision(2) : '-',
    variant + (note ?? ''),
  ];
}

/** Prints and gives the speed-ups for each type and precision. */
function summarise({ print }: Context, group: SolveGroup, rows: Row[]): object[] {
  const kindOf = ({ op, k, dtype, precision }: Row): string =>
    dtype + (precision ? `, '${precision}'` : '') + (op === 'choleskyUpdate' ? `, k = ${k}` : '');
  return [...new Set(rows.map(kindOf))].flatMap((kind) => {
    const [good, caveat] = survivors(rows.filter((row) => kindOf(row) === kind));
    const speedUps = good.flatMap(({ speedUp }) => speedUp ?? []);
    if (speedUps.length === 0) return [];
    const [mean, worst] = [geometricMean(speedUps), Math.min(...speedUps)];
    const alone = good.length - speedUps.length;
    print(
      `${group}, ${kind}: geometric mean ${figure(mean)}×, worst ${figure(worst)}×${caveat}` +
        (alone > 0 ? `, leaving out ${alone} with no peer's time` : ''),
    );
    return { kind, geometricMean: mean, worst };
  });
}

/** Absent for a peer that is not there. */
function titleOf(
  peer: Group['peer'],
  device: Device,
  pyTorch: PyTorchOutcomes,
): string | undefined {
  if (peer !== 'cuSOLVER') return peer === 'PyTorch' ? pyTorch.title : peer;
  return isGpu(device) ? "cuSOLVER's potrf and potrs" : undefined;
}

async function runGroup(
  context: Context,
  group: SolveGroup,
  { problems, peer: peerName }: Group,
  pyTorch: PyTorchOutcomes,
): Promise<object> {
  const { device, print } = context;
  const timePeer = async (
    problem: Problem,
    operands: Operands,
  ): Promise<PeerOutcome | undefined> => {
    if (peerName === 'PyTorch') return pyTorch.of(problem);
    return peerName === 'cuSOLVER'
      ? timeCusolver(problem, operands)
      : timeUpdate(operands, 'cholesky');
  };
  const title = context.peers ? titleOf(peerName, device, pyTorch) : undefined;
  print(`\n${group}${title ? `, against ${title}` : ''}; errors in units of ε`);
  const table = new Table(print, [
    ['shape', -10],
    ['k', 4],
    ['type', -7],
    ['precision', -9],
    ['µs', 7],
    ['peer µs', 7],
    ['ratio', 6],
    ['error', 7],
    ["peer's", 7],
    ['route', -5],
  ]);

  const rows: Row[] = [];
  for (const problem of problems) {
    await owning(async (own) => {
      const prepared = prepare(device, problem, own);
      const peer = await prepared
        .then((operands) => (title ? timePeer(problem, operands) : undefined))
        .catch((error: unknown) => ({ failure: messageOf(error) }));
      for (const way of waysOf(group, device)) {
        const measure = async (): Promise<Figures> => {
          const operands = await prepared;
          const time = await (problem.op === 'choleskyUpdate'
            ? timeUpdate(operands, 'update')
            : timeSolve(problem.op, operands, way));
          const speedUp = peer && !failed(peer) ? peer.microseconds / time.microseconds : undefined;
          return { ...time, peer, speedUp };
        };
        const names = [label(problem), String(problem.k), problem.dtype, way.precision ?? 'full'];
        rows.push(await table.row({ ...problem, ...way }, names, measure, cells));
      }
    });
  }
  return { peer: title, rows, summaries: summarise(context, group, rows) };
}

/** Each group's results under its name. */
export async function runSolveGroups(
  names: SolveGroup[],
  context: Context,
): Promise<Partial<Record<SolveGroup, object>>> {
  const groups = groupsOn(context.device);
  const problems = names.flatMap((name) =>
    groups[name].peer === 'PyTorch' ? groups[name].problems : [],
  );
  const pyTorch = await askPyTorch(context, problems);
  const results: Partial<Record<SolveGroup, object>> = {};
  for (const name of names) results[name] = await runGroup(context, name, groups[name], pyTorch);
  return results;
}
