// Launches matmul's routes for operands of one type: 'shallow', 'whole', and every tile of the others.
import { KERNEL_PLANS, sidesOf, TILE_KERNELS, TILES, withMatmulPlan } from '#internal';
import type { Device, MatmulPlan, MatmulRoute, Tensor } from 'batchlin';

import type { Float } from '../products/inputs.js';

interface Launch {
  route: MatmulRoute;
  cut?: Partial<MatmulPlan>;
  sizes: [m: number, k: number, n: number];
  /** With 'gram', the operands are one array. */
  form: 'plain' | 'transposed' | 'gram';
}

/** Of the difference from route 'plain', whose elements are about 1. */
const TOLERANCE: Record<Float, number> = { float16: 1e-2, float32: 1e-4, float64: 1e-12 };

function launchesOf({ facts }: Device, dtype: Float): Launch[] {
  const tiles = TILE_KERNELS.filter((kernel) => facts.hopper || !KERNEL_PLANS[kernel].hopper)
    .flatMap((kernel) => TILES[kernel][dtype]?.tiles.map((tile) => ({ kernel, ...tile })) ?? [])
    .filter(({ kibibytes }) => 1024 * kibibytes <= facts.sharedMemoryPerBlock);
  return [
    { route: 'shallow', sizes: [67, 3, 531], form: 'plain' },
    { route: 'shallow', sizes: [301, 7, 12], form: 'transposed' },
    { route: 'shallow', sizes: [37, 13, 37], form: 'gram' },
    { route: 'thin', cut: { splits: 3 }, sizes: [3, 999, 2], form: 'transposed' },
    { route: 'thin', sizes: [7, 1301, 5], form: 'plain' },
    {
      route: 'whole',
      cut: { tileRows: 48, tileColumns: 128 },
      sizes: [67, 19, 801],
      form: 'plain',
    },
    {
      route: 'whole',
      cut: { tileRows: 64, tileColumns: 12 },
      sizes: [301, 37, 12],
      form: 'transposed',
    },
    { route: 'whole', sizes: [37, 45, 37], form: 'gram' },
    { route: 'whole', sizes: [40, 45, 40], form: 'gram' },
    ...tiles.flatMap((tile): Launch[] => {
      const { kernel, longer, shorter } = tile;
      const { route, hopper } = KERNEL_PLANS[kernel];
      const [first, last = first] = sidesOf(kernel, tile);
      const cut = { tileRows: first[0], tileColumns: first[1], splits: 1, hopper };
      const turned = { tileRows: last[0], tileColumns: last[1], splits: 2, hopper };
      const side = longer === shorter ? longer + 5 : shorter - 1;
      // The first k passes through every stage twice.
      return [
        { route, cut, sizes: [longer + 1, 523, shorter - 3], form: 'plain' },
        { route, cut: turned, sizes: [shorter, 136, longer + 8], form: 'transposed' },
        // Its tiles overlap.
        { route, cut, sizes: [9, 5, 6 * first[1] + 1], form: 'plain' },
        { route, cut, sizes: [9, 24, 6 * first[1] + 8], form: 'plain' },
        { route, cut, sizes: [side, 71, side], form: 'gram' },
      ];
    }),
  ];
}

function differenceOf(device: Device, dtype: Float, { route, cut, sizes, form }: Launch): Tensor {
  const [m, k, n] = sizes;
  const draw = (shape: number[], seed: number): Tensor =>
    device.randn(shape, { dtype, seed }).mul(k ** -0.25);
  const options = { transposeA: form !== 'plain', transposeB: form === 'transposed' };
  const a = draw(options.transposeA ? [k, m] : [m, k], 1);
  const b = form === 'gram' ? a : draw(options.transposeB ? [n, k] : [k, n], 2);
  const got = withMatmulPlan(
    (plan) => ({ ...plan, ...cut }),
    () => a.matmul(b, { ...options, route }),
  );
  const difference = got.sub(a.matmul(b, { ...options, route: 'plain' })).astype('float64');
  return difference.mul(difference).max().sqrt();
}

/** Gives what was wrong. */
export async function launchTiles(device: Device, dtype: Float): Promise<string[]> {
  const faults: string[] = [];
  for (const launch of device.kind === 'cuda' ? launchesOf(device, dtype) : []) {
    using difference = device.scope(() => differenceOf(device, dtype, launch));
    const [worst] = (await difference.read()).data;
    if (!(worst <= TOLERANCE[dtype])) faults.push(`${JSON.stringify(launch)}: off by ${worst}`);
  }
  return faults;
}
