// How passes become a time, the same for batchlin and for its peers.

/** Runs the work once and gives its milliseconds. */
export type Pass = () => number | Promise<number>;

export interface Effort {
  /** Passes go on until they add up to this, within the two counts. */
  milliseconds: number;
  fewest: number;
  most: number;
}

export const efforts = {
  cuda: { milliseconds: 40, fewest: 3, most: 15 },
  cpu: { milliseconds: 300, fewest: 5, most: 41 },
  sweep: { milliseconds: 2, fewest: 3, most: 5 },
  products: { milliseconds: 40, fewest: 5, most: 15 },
  everyday: { milliseconds: 8, fewest: 3, most: 7 },
  jobs: { milliseconds: 50, fewest: 5, most: 15 },
  host: { milliseconds: 250, fewest: 5, most: 41 },
  latency: { milliseconds: 150, fewest: 101, most: 3001 },
  placement: { milliseconds: 60, fewest: 5, most: 201 },
  decompositions: {
    cuda: { milliseconds: 10, fewest: 1, most: 5 },
    cpu: { milliseconds: 40, fewest: 2, most: 15 },
  },
} satisfies Record<string, Effort | Record<string, Effort>>;

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The median pass, after one to warm up. It gives up if the first two both exceed `hopeless`. */
export async function medianOf(pass: Pass, effort: Effort, hopeless = Infinity): Promise<number> {
  const warmUp = await pass();
  const times = [await pass()];
  if (Math.min(warmUp, times[0]) > hopeless) return times[0];
  let spent = times[0];
  while (
    times.length < effort.fewest ||
    (times.length < effort.most && spent < effort.milliseconds)
  ) {
    times.push(await pass());
    spent += times[times.length - 1];
  }
  return median(times);
}

/** A pass that times `work` by the clock. */
export function byTheClock(work: () => Promise<unknown>): Pass {
  return async () => {
    const start = performance.now();
    await work();
    return performance.now() - start;
  };
}

export interface Fastest {
  name: string;
  milliseconds: number;
}

/** The fastest of several ways to do one job. Ways that throw lose, unless they all do. */
export async function fastestOf(ways: [name: string, Pass][], effort: Effort): Promise<Fastest> {
  let best: Fastest | undefined;
  let failure: unknown;
  for (const [name, pass] of ways) {
    try {
      const milliseconds = await medianOf(pass, effort, 1.2 * (best?.milliseconds ?? Infinity));
      if (!best || milliseconds < best.milliseconds) best = { name, milliseconds };
    } catch (error) {
      failure = error;
    }
  }
  if (!best) throw failure;
  return best;
}
