// The one table of the benchmark's groups: --help, the default run and the dispatch come from it.
import { runAls } from './als/group.js';
import { runCallGroups } from './calls/groups.js';
import type { Context } from './context.js';
import { runDecompositionGroups } from './decompositions/groups.js';
import { runEverydayGroups } from './everyday/groups.js';
import { runComparison } from './kernels.js';
import type { Options } from './options.js';
import { runProductGroups } from './products/groups.js';
import { choleskyGroups, parseShape } from './shapes.js';
import { runSolveGroups } from './solves/groups.js';
import { isGpu } from './workload.js';

/** Groups that are run together, as they share a peer's process or a table. */
export interface Family<Name extends string = string> {
  heading: string;
  /** Each name with its line of --help. */
  groups: Record<Name, string>;
  /** A name for all of them. */
  alias?: string;
  /** Those that a float32 run on a GPU takes when no filter is given. */
  byDefault: (name: Name) => boolean;
  /** Why the options do not suit these groups, in words that follow a group's name. */
  objection(options: Options, name: Name): string | undefined;
  /** Gives each group's results under its name. */
  run(names: NoInfer<Name>[], context: Context, options: Options): Promise<object>;
}

/** Checks that a family's names are those that its `run` takes. */
function family<Name extends string>(entry: Family<Name>): Family {
  return entry as unknown as Family;
}

function ownTypes({ dtype = 'float32' }: Options): string | undefined {
  return dtype === 'float32' ? undefined : 'has types of its own, so --dtype must stay float32';
}

/** Its `run` also takes shapes, and without any filter runs all of the device's groups. */
const CHOLESKY = family({
  heading: 'Cholesky in device time. A shape, such as 64x300 for 64 matrices of order 300, or:',
  groups: {
    grid: 'on a GPU, powers of two, against cuSOLVER',
    'off-grid': 'on a GPU, other orders, against cuSOLVER',
    tiny: 'on a GPU, against a copy',
    edge: 'on a GPU, n+1 against n',
    small: 'on the CPU, against OpenBLAS and ml-matrix',
    medium: 'likewise',
    large: 'likewise',
    drawn: 'on either, the shapes of --seed in each type and triangle; only by name',
  },
  byDefault: () => false,
  objection: () => undefined,
  run: (filters, { device, print }, options) =>
    runComparison(device, { ...options, filters }, print),
});

const OTHERS: Family[] = [
  family({
    heading: 'Whole float32 calls by the clock; on the CPU only by name, and on small shapes:',
    groups: {
      host: 'host to host, plain and pinned, against PyTorch',
      latency: 'one awaited 32 x 32 call',
      stall: 'the longest stall of the event loop during asynchronous calls',
      scaling: 'ten times the batch against one times',
      placement: "the CPU against the GPU, and which of them 'auto' picks; always only by name",
    },
    byDefault: (name) => name !== 'placement',
    objection: ownTypes,
    run: runCallGroups,
  }),
  family({
    heading: 'Matrix products in device time; on the CPU likewise:',
    groups: {
      linear: 'quantised weights, against FP16 weights in PyTorch (cuBLAS)',
      matmul: 'dense products, against PyTorch without TF32, and tiny ones against a copy',
      experts: 'a mixture-of-experts layer and topK, against PyTorch and a copy',
    },
    byDefault: () => true,
    objection: (options) =>
      ownTypes(options) ?? (options.route && 'takes its routes from --plan, not --route'),
    run: (names, context, { tunings, rows }) =>
      runProductGroups(names, { ...context, tunings, rows }),
  }),
  family({
    heading: 'What is done with a factor, in the same way:',
    groups: {
      solveSpd: 'float32, one right-hand side, on the off-grid shapes, against PyTorch',
      choleskySolve: 'many right-hand sides, against PyTorch',
      refined: "float64 solveSpd at 'full' and through 'float32', against cuSOLVER",
      choleskyInverse: 'against PyTorch',
      choleskyUpdate: 'against factoring again',
    },
    alias: 'solves',
    byDefault: () => true,
    objection: (options) => ownTypes(options) ?? (options.route && 'does not take --route'),
    run: runSolveGroups,
  }),
  family({
    heading: 'Everyday work, against PyTorch or on the CPU NumPy and SciPy; only by name:',
    groups: {
      jobs: 'six whole jobs by the clock, each at three sizes',
      products: 'dense products of shapes drawn from --seed',
      methods: 'maps, reductions, transpose, squaredDistances and randn, likewise',
      arrays: 'take, concat, permute, softmax and cumsum, likewise',
      triangular: 'solveTriangular, choleskySolve and choleskyInverse, likewise',
    },
    alias: 'everyday',
    byDefault: () => false,
    objection: ({ route }, name) =>
      route && ['jobs', 'methods', 'arrays'].includes(name) ? 'does not take --route' : undefined,
    run: runEverydayGroups,
  }),
  family({
    heading: 'Groups of unequal size, by the clock; only by name:',
    groups: {
      als: 'alternating least squares, against PyTorch or on the CPU a JavaScript loop',
    },
    byDefault: () => false,
    objection: ({ route, dtype }) =>
      dtype === 'float16' ? 'does not take float16' : route && 'does not take --route',
    run: (_, context, options) => runAls(context, options),
  }),
  family({
    heading: 'General matrices, on fixed shapes and those of --seed; on the CPU against OpenBLAS:',
    groups: {
      lu: 'against cuBLAS and cuSOLVER',
      qr: 'R alone, likewise; and the cost of Q',
      solve: 'one right-hand side, against PyTorch',
      inv: 'against PyTorch',
    },
    alias: 'general',
    byDefault: () => false,
    objection: () => undefined,
    run: runDecompositionGroups,
  }),
  family({
    heading: 'Spectra and least squares, likewise; on the CPU against NumPy:',
    groups: {
      eigh: 'with vectors, against cuSOLVER',
      svd: 'with vectors, against the fastest routine of cuSOLVER that is as accurate',
      lstsq: 'on a GPU, against PyTorch',
    },
    alias: 'spectra',
    byDefault: () => false,
    objection: () => undefined,
    run: runDecompositionGroups,
  }),
];

/** The part of --help that lists the groups. */
export function describeGroups(): string {
  const line = (name: string, text: string): string => `  ${name.padEnd(17)} ${text}`;
  return [CHOLESKY, ...OTHERS]
    .map(({ heading, groups, alias }) =>
      [
        heading,
        ...Object.entries(groups).map(([name, text]) => line(name, text)),
        ...(alias ? [line(alias, 'all of these')] : []),
      ].join('\n'),
    )
    .join('\n\n');
}

function namedBy({ groups, alias }: Family, filters: string[]): string[] {
  const names = Object.keys(groups);
  const named = filters.flatMap((filter) => names.filter((name) => [name, alias].includes(filter)));
  return [...new Set(named)];
}

/** What the filters select, in the order in which it runs. Throws if the options do not suit it. */
export function selectGroups({ device }: Context, options: Options): [Family, string[]][] {
  const { filters, dtype = 'float32' } = options;
  if (filters.length === 0) {
    const others = isGpu(device) && dtype === 'float32' ? OTHERS : [];
    const chosen = others.map((one): [Family, string[]] => [
      one,
      Object.keys(one.groups).filter(one.byDefault),
    ]);
    return [[CHOLESKY, []], ...chosen.filter(([, names]) => names.length > 0)];
  }

  const own = choleskyGroups(device.kind);
  const others = OTHERS.flatMap(({ groups, alias }) => Object.keys(groups).concat(alias ?? []));
  const shapes = filters.filter((filter) => !others.includes(filter));
  const unknown = shapes.find((filter) => !parseShape(filter) && !own.includes(filter));
  if (unknown !== undefined) {
    const known = [...own, ...others].join(', ');
    throw new Error(`"${unknown}" is neither a shape such as 64x300 nor a group (${known})`);
  }
  const chosen = OTHERS.map((one): [Family, string[]] => [one, namedBy(one, filters)]);
  for (const [one, names] of chosen) {
    for (const name of names) {
      if (options.sweep) throw new Error(`--sweep does not take the group ${name}`);
      const objection = one.objection(options, name);
      if (objection) throw new Error(`The group ${name} ${objection}`);
    }
  }
  chosen.unshift([CHOLESKY, shapes]);
  return chosen.filter(([, names]) => names.length > 0);
}
