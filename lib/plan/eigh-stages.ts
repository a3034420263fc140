// Cuts the reduction of matrices on chip into stages. As a matrix shrinks, a smaller team can hold
// it, which meets sooner and leaves room for more matrices at once.
import type { MatrixType } from '../dtype.js';
import type { EighProblem } from './spectra-types.js';
import type { DeviceFacts } from './types.js';

/** As HeldStage in native/core/eigh_plan.h. */
export interface HeldStage {
  readonly steps: number;
  readonly side: number;
  readonly members: number;
}

/** A block holds this many rows of a matrix for each group of its threads' slots. */
const GROUP_ROWS = 64;
const MOST_SIDE = 11;
const LETTERS_AT_ONCE = 9;

/**
 * The Holdings of cuda/eigh/resident_*.cu: the most groups, and the words in a thread's registers.
 * Two blocks share a multiprocessor up to `paired` groups.
 */
const HOLDINGS = {
  float32: { word: 4, groups: 6, kept: 43, paired: 3, fixedBytes: 11_808 },
  float64: { word: 2, groups: 4, kept: 37, paired: 2, fixedBytes: 16_432 },
};

/** In cycles of a multiprocessor, fitted on Hopper. `slowWord` follows from FP64's rate of 1/64. */
const CYCLES = {
  step: 1200,
  word: 60,
  slowWord: 1100,
  spilledWord: 32,
  meeting: 950,
  trip: 450,
  letter: 5,
  stage: 28_000,
};
/** What a block's step takes when another shares its multiprocessor. */
const PAIRED_SLOWDOWN = 1.45;

/** The size of the fewest equal groups of at most `most`. */
export const evenly = (count: number, most: number): number =>
  Math.ceil(count / Math.ceil(count / Math.max(most, 1)));

export const widestSide = ({ multiprocessors }: DeviceFacts): number =>
  Math.min(Math.floor(Math.sqrt(multiprocessors)), MOST_SIDE);

/** A thread's words of the matrix. */
const wordsOf = (groups: number, word: number): number => 2 * groups * ((4 * groups) / word + 1);

/** As Holding::sharedBytes. */
function sharedBytes(groups: number, dtype: MatrixType): number {
  const { word, kept, fixedBytes } = HOLDINGS[dtype];
  const partials = ((4 * groups) / word) * 2 * 16 * 17;
  return fixedBytes + 16 * (partials + 256 * Math.max(wordsOf(groups, word) - kept, 0));
}

/** The largest order that side² blocks hold. */
export function orderHeld(side: number, dtype: MatrixType, facts: DeviceFacts): number {
  let { groups } = HOLDINGS[dtype];
  while (sharedBytes(groups, dtype) > facts.sharedMemoryPerBlock) groups--;
  return groups * GROUP_ROWS * side;
}

/** A way to hold a matrix. */
interface Team {
  readonly side: number;
  readonly mostOrder: number;
  readonly waves: number;
  /** What its cycles for one step of one wave are multiplied by. */
  readonly weight: number;
}

function teamsFor({ batch, dtype }: EighProblem, facts: DeviceFacts, widest: number): Team[] {
  const { multiprocessors, sharedMemoryPerBlock } = facts;
  const teams = Array.from({ length: widest }, (_, index): Team => {
    const side = index + 1;
    const waves = Math.ceil(batch / Math.floor(multiprocessors / side ** 2));
    return { side, mostOrder: orderHeld(side, dtype, facts), waves, weight: waves };
  });
  const pairs = batch > multiprocessors && sharedMemoryPerBlock > 160 * 1024;
  const waves = Math.ceil(batch / multiprocessors / (pairs ? 2 : 1));
  const mostOrder = HOLDINGS[dtype].paired * GROUP_ROWS;
  return [{ side: 1, mostOrder, waves, weight: waves * (pairs ? PAIRED_SLOWDOWN : 1) }, ...teams];
}

function stepCycles(order: number, side: number, dtype: MatrixType, facts: DeviceFacts): number {
  const { word, kept } = HOLDINGS[dtype];
  const groups = Math.ceil(order / (GROUP_ROWS * side));
  const words = wordsOf(groups, word);
  const slow = dtype === 'float64' && facts.float64Slowdown > 2;
  const sweep =
    words * (slow ? CYCLES.slowWord : CYCLES.word) + Math.max(words - kept, 0) * CYCLES.spilledWord;
  const sources = 2 * side + 1;
  const trips = Math.ceil(sources / LETTERS_AT_ONCE);
  const mail =
    CYCLES.meeting + trips * CYCLES.trip + ((4 * groups) / word) * sources * CYCLES.letter;
  return CYCLES.step + sweep + (side > 1 ? mail : 0);
}

/** The last stages of a reduction: the first of them, its team's index, and those after it. */
interface Ending {
  readonly cycles: number;
  readonly team: number;
  readonly steps: number;
  readonly rest?: Ending;
}

const cheaper = (a: Ending | undefined, b: Ending | undefined): Ending | undefined =>
  a && (!b || a.cycles <= b.cycles) ? a : b;

/** Finds the cheapest ending that starts with each team, for ever larger orders. */
function cheapestEnding(problem: EighProblem, facts: DeviceFacts, teams: Team[]): Ending {
  let endings: (Ending | undefined)[] = [];
  for (let below = 0; below < problem.n; below += GROUP_ROWS) {
    const order = Math.min(below + GROUP_ROWS, problem.n);
    const earlier = endings;
    let bySmaller: Ending | undefined;
    endings = teams.map(({ side, mostOrder, waves, weight }, team) => {
      const cycles = (bySmaller?.cycles ?? 0) + waves * CYCLES.stage;
      const fresh =
        below === 0 || bySmaller ? { cycles, team, steps: 0, rest: bySmaller } : undefined;
      const start = cheaper(earlier[team], fresh);
      bySmaller = cheaper(bySmaller, earlier[team]);
      if (!start || order > mostOrder) return undefined;
      const steps = order - below;
      const added = steps * weight * stepCycles(order, side, problem.dtype, facts);
      return { ...start, cycles: start.cycles + added, steps: start.steps + steps };
    });
  }
  return endings.reduce(cheaper) as Ending;
}

/** `problem.n` is at most what the widest team holds. */
export function planHeld(problem: EighProblem, facts: DeviceFacts, widest: number): HeldStage[] {
  const { batch, n, route } = problem;
  const stage = (steps: number, side: number): HeldStage => {
    const atOnce = side === 1 ? batch : Math.floor(facts.multiprocessors / side ** 2);
    return { steps, side, members: evenly(batch, atOnce) };
  };
  const teams = teamsFor(problem, facts, widest);
  const stages: HeldStage[] = [];
  let ending: Ending | undefined = cheapestEnding(problem, facts, teams);
  for (; ending; ending = ending.rest) stages.push(stage(ending.steps, teams[ending.team].side));
  if (route !== 'spread' || stages[0].side > 1) return stages;
  const steps = Math.ceil(n / 2);
  return [stage(steps, Math.min(2, widest)), stage(n - steps, 1)].filter((own) => own.steps > 0);
}
