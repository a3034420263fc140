// Launches matmul's routes for operands of one type: 'shallow', and every tile of the other three.
import { sidesOf, TILES, withMatmulPlan } from '#internal';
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
  const tiles = (
    facts.hopper ? (['small', 'tiled', 'bulk'] as const) : (['small', 'tiled'] as const)
  )
    .flatMap((route) => TILES[route][dtype].map((tile) => ({ route, ...tile })))
    .filter(({ kibibytes }) => 1024 * kibibytes <= facts.sharedMemoryPerBlock);
  return [
    { route: 'shallow', sizes: [67, 3, 531], form: 'plain' },
    { route: 'shallow', sizes: [301, 7, 12], form: 'transposed' },
    { route: 'shallow', sizes: [37, 13, 37], form: 'gram' },
    { route: 'thin', cut: { splits: 3 }, sizes: [3, 999, 2], form: 'transposed' },
    ...tiles.flatMap((tile): Launch[] => {
      const { route, longer, shorter } = tile;
      const [first, last = first] = sidesOf(route, tile);
      const cut = { tileRows: first[0], tileColumns: first[1], splits: 1 };
      const turned = { tileRows: last[0], tileColumns: last[1], splits: 2 };
      const side = longer === shorter ? longer + 5 : shorter - 1;
      // The first k passes through every stage twice.
      return [
        { route, cut, sizes: [longer + 1, 523, shorter - 3], form: 'plain' },
        { route, cut: turned, sizes: [shorter, 136, longer + 8], form: 'transposed' },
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
