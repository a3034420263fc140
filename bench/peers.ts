// What batchlin is compared with: cuSOLVER and a plain copy on a GPU; OpenBLAS and ml-matrix on
// the CPU. Each peer is timed in every way that could be its fastest.
import { addressOf } from '#internal';

import type { FloatArray } from '../test/support/oracle.js';
import { gpuTestkit, hostTestkit } from '../test/support/testkit.js';
import type { Shape } from './shapes.js';
import { efforts, type Fastest, fastestOf, medianOf, type Pass } from './timing.js';
import { isGpu, type Setup, type Workload } from './workload.js';

export interface Peer {
  name: string;
  title: string;
  /** Per call; undefined for a shape that would take too long. */
  time(workload: Workload): Promise<Fastest | undefined>;
}

/** Both triangles of a way to call, the one that column-major libraries favour first. */
function bothTriangles(name: string, pass: (upper: boolean) => number): [string, Pass][] {
  return [
    [`${name}, upper`, () => pass(true)],
    [`${name}, lower`, () => pass(false)],
  ];
}

/** How many matrices to give cuSOLVER at once, likeliest winner first. 1 is a loop over potrf. */
function cusolverCallSizes({ batch, n }: Shape): number[] {
  const looped = batch <= 16 || n >= 1024 ? [1] : [];
  const batched = batch > 1 && (n <= 4096 || batch > 4) ? [batch] : [];
  // Huge batches are also tried in parts, in case they pass a limit on the size of a grid.
  const inParts = batch > 65535 ? [65535] : [];
  return n >= 2048 ? [...looped, ...batched] : [...batched, ...inParts, ...looped];
}

function cusolver(): Peer {
  const testkit = gpuTestkit();
  return {
    name: 'cuSOLVER',
    title: `cuSOLVER ${testkit.cusolverVersion()}`,
    async time({ setup: { dtype }, shape, inputs: sources, outputs }) {
      const inputs = await Promise.all(sources.map(addressOf));
      const work = await Promise.all(outputs.map(addressOf));
      const ways = cusolverCallSizes(shape).flatMap((perCall) =>
        bothTriangles(perCall === 1 ? 'looped' : 'batched', (upper) => {
          const { milliseconds, info } = testkit.runCusolver({
            ...shape,
            dtype,
            inputs,
            work,
            perCall,
            upper,
          });
          if (info.some((status) => status !== 0)) throw new Error('cuSOLVER reported a breakdown');
          return milliseconds / inputs.length;
        }),
      );
      return fastestOf(ways, efforts.cuda);
    },
  };
}

function openblas(threads: number): Peer {
  const testkit = hostTestkit();
  return {
    name: 'OpenBLAS',
    title: testkit.openblasVersion(),
    async time({ shape, inputs }) {
      const input = (await inputs[0].read()).data as FloatArray;
      const work = input.slice();
      const ways = (shape.batch > 1 ? [true, false] : [false]).flatMap((spread) =>
        bothTriangles(spread ? 'spread loop' : 'threaded potrf', (upper) =>
          testkit.runOpenblas({ ...shape, input, work, threads, spread, upper }),
        ),
      );
      return fastestOf(ways, efforts.cpu);
    },
  };
}

async function mlMatrix(): Promise<Peer> {
  const { CholeskyDecomposition, Matrix } = await import('ml-matrix');
  return {
    name: 'ml-matrix',
    title: 'ml-matrix (float64, one thread)',
    async time({ shape: { batch, n }, inputs }) {
      if (n > 1024) return undefined;
      // It takes one matrix at a time, so a part of the batch gives the time of the whole.
      const count = Math.min(batch, 2048, Math.ceil(2 ** 25 / n ** 3));
      const data = (await inputs[0].read()).data as FloatArray;
      const matrices = Array.from({ length: count }, (_, b) =>
        Matrix.from1DArray(n, n, data.subarray(b * n * n, (b + 1) * n * n)),
      );
      const pass = (): number => {
        const start = performance.now();
        if (!matrices.every((a) => new CholeskyDecomposition(a).isPositiveDefinite())) {
          throw new Error('ml-matrix reported a breakdown');
        }
        return performance.now() - start;
      };
      const milliseconds = await medianOf(pass, { milliseconds: 100, fewest: 3, most: 9 });
      return { name: 'looped', milliseconds: (milliseconds * batch) / count };
    },
  };
}

/** The peers that can be loaded, the main one first. `note` is told about the others. */
export async function openPeers({ device }: Setup, note: (text: string) => void): Promise<Peer[]> {
  const sources: [open: () => Peer | Promise<Peer>, advice: string][] = isGpu(device)
    ? [[cusolver, 'No cuSOLVER: set CUDA_HOME, or put its folder in LD_LIBRARY_PATH.']]
    : [
        [
          () => openblas(device.facts.threads),
          'No OpenBLAS: install it, or set BATCHLIN_OPENBLAS to the path of libopenblas.so.',
        ],
        [mlMatrix, 'No ml-matrix: install the development dependencies.'],
      ];
  const peers: Peer[] = [];
  for (const [open, advice] of sources) {
    try {
      peers.push(await open());
    } catch (error) {
      note(`${advice} (${String(error)})`);
    }
  }
  return peers;
}

/** Milliseconds for a GPU to copy one input to its output. */
export async function timeCopy({ setup, inputs, outputs, shape }: Workload): Promise<number> {
  const testkit = gpuTestkit();
  const [from, to] = [await addressOf(inputs[0]), await addressOf(outputs[0])];
  const count = shape.batch * shape.n ** 2;
  return medianOf(() => testkit.timeCopy({ from, to, count, dtype: setup.dtype }), efforts.cuda);
}
