// Symmetric products, and the GPU's routes for operands of one type, against the float64 oracle:
// 'shallow', 'whole', and each tile of the other kernels, each way round that it has.
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';

import { openDevice, type Device } from '../../lib/index.js';
import { KERNEL_PLANS, sidesOf, TILE_KERNELS, TILES } from '../../lib/plan/matmul-tiles.js';
import { describeDevices } from '../support/devices.js';
import type { ProductType } from '../support/product-oracle.js';
import { multiply, requireAccurate, values } from '../support/products.js';
import type { ProductVariant, Trial } from '../support/products.js';
import { NOT_FINITE, SCALED, TRANSPOSES, trialOf, WIDE, type Sizes } from './recipes.js';

const TYPES = ['float16', 'float32', 'float64'] as const;

const CASES = TILE_KERNELS.flatMap((kernel) =>
  TYPES.flatMap(
    (type) => TILES[kernel][type]?.tiles.map((tile) => ({ kernel, type, ...tile })) ?? [],
  ),
);

/** Whole tiles, one element more or less, and less than one; on and off their alignment. */
function* edges(rows: number, columns: number, type: ProductType): Generator<Trial> {
  const all: Sizes[] = [
    [rows, columns, 128],
    [rows + 8, 2 * columns - 8, 200],
    [rows + 1, columns - 1, 261],
    [2 * rows - 2, columns + 2, 34],
    [5, 3, 1],
    [1, columns + 3, 17],
    [rows + 3, 1, 70],
    [24, 8, 21],
    [7, 40, 24],
  ];
  let turn = 0;
  for (const sizes of all) {
    for (const transposes of TRANSPOSES) {
      const batch = ++turn % 3 === 0 ? [2] : [];
      const trial = trialOf(sizes, { ...transposes, batch, types: [type, type] });
      const residual = turn % 5 === 0 ? values([...batch, sizes[0], sizes[1]], type, 9) : undefined;
      const scales = turn % 4 === 1 ? { alpha: -0.75, beta: 2.5 } : {};
      const shift = turn % 7 === 3 ? 1 + (turn % 5) : 0;
      yield { ...trial, ...scales, residual, accumulate: turn % 10 === 0, shift };
    }
  }
}

/** Rows of the result that start within sectors, and have enough tiles for those to overlap. */
function* ragged(rows: number, columns: number, type: ProductType): Generator<Trial> {
  for (const [turn, more] of [1, 2, 7, columns - 25, 8].entries()) {
    const recipe = {
      ...TRANSPOSES[turn % 4],
      batch: turn === 2 ? [2] : [],
      types: [type, type] as const,
    };
    yield trialOf(
      [turn === 0 ? rows + 1 : 5 + 7 * turn, 6 * columns + more, 3 + 10 * turn],
      recipe,
    );
  }
}

function* longSums(depths: number[], type: ProductType): Generator<Trial> {
  // A float32 residual keeps a float16 result from hiding the error of its sums.
  const residual = values([1], type === 'float16' ? 'float32' : type, 1, () => 0);
  for (const recipe of [SCALED.constant, SCALED.positive]) {
    for (const k of depths)
      yield { ...trialOf([9, 10, k], { ...recipe, types: [type, type] }), residual };
  }
}

function extremes(rows: number, depth: number, type: ProductType): Trial[] {
  const recipes = { ...NOT_FINITE, ...(type !== 'float16' && { ...SCALED, ...WIDE }) };
  return Object.entries(recipes).map(([label, recipe], at) => ({
    label,
    ...trialOf([rows, 11, at % 2 ? 45 : depth], {
      ...recipe,
      ...TRANSPOSES[at % 4],
      types: [type, type],
    }),
  }));
}

function* grams(sides: number[], type: ProductType): Generator<Trial> {
  for (const [turn, n] of sides.entries()) {
    for (const transposeA of [true, false]) {
      const batch = turn % 2 ? [2] : [];
      const a = values([...batch, ...(transposeA ? [200 + turn, n] : [n, 200 + turn])], type, n);
      yield { a, b: a, transposeA, transposeB: !transposeA, shift: turn % 2 };
    }
  }
}

async function requireSymmetric(device: Device, variant: ProductVariant, trials: Trial[]) {
  await requireAccurate(device, variant, trials);
  for (const trial of trials) {
    const n = trial.a.shape.at(trial.transposeA ? -1 : -2) as number;
    const got = await multiply(device, variant, trial);
    const mirror = (at: number) => at - (at % (n * n)) + (at % n) * n + (Math.floor(at / n) % n);
    expect(got.findIndex((value, at) => !Object.is(value, got[mirror(at)]))).toBe(-1);
    // The residual is not symmetric, and is added after the mirror.
    const residual = values([...trial.a.shape.slice(0, -2), n, n], trial.a.dtype, 5);
    await requireAccurate(device, variant, [{ ...trial, residual, accumulate: true, alpha: 2 }]);
  }
}

describeDevices('matmul by tiles', (id) => {
  let device: Device;
  beforeAll(async () => {
    device = await openDevice(id);
  });

  test.each(TYPES)('makes the product of a %s array with itself exactly symmetric', (type) =>
    requireSymmetric(device, { name: 'planned' }, [...grams([3, 16, 45, 130, 301], type)]),
  );

  if (id === 'cpu') return;

  test.each(['thin', 'plain', 'tensor'] as const)('does so on route %s', (route) =>
    requireSymmetric(device, { name: route, route }, [...grams([7, 130, 301], 'float32')]),
  );

  describe.each(['float32', 'float64'] as const)("route 'thin' with few sums in %s", (type) => {
    const types = [type, type] as const;
    const thin = { name: 'thin', route: 'thin' } as const;

    test('takes any sides up to 8, and any orientation', () => {
      const trials = Array.from({ length: 64 }, (_, turn): Trial => {
        const [m, n, k] = [1 + (turn % 8), 1 + (turn >> 3), [128, 161, 255, 1031, 4100][turn % 5]];
        const batch = turn % 3 === 0 ? [5] : [];
        const ending = turn % 7 === 4 && { residual: values([n], type, 1), alpha: -0.75 };
        const transposes = TRANSPOSES[(turn + (turn >> 3)) % 4];
        return {
          ...trialOf([m, n, k], { ...transposes, batch, types }),
          ...ending,
          shift: turn % 2,
        };
      });
      trials.push({ a: values([3, 300], type, 1), b: values([6, 300, 7], type, 2) });
      return requireAccurate(device, thin, trials);
    });

    test('makes a symmetric product exactly so', () =>
      requireSymmetric(device, thin, [...grams([2, 3, 4, 5, 8], type)]));

    test('keeps long sums, any scales, Inf and NaN within the bound', () => {
      const long = [SCALED.constant, SCALED.positive].flatMap((recipe) =>
        [1024, 4096, 300_001].map((k) => trialOf([3, 6, k], { ...recipe, batch: [2], types })),
      );
      const odd = Object.entries({ ...NOT_FINITE, ...SCALED, ...WIDE }).map(([label, recipe]) => ({
        label,
        ...trialOf([7, 6, 150], { ...recipe, types }),
      }));
      return requireAccurate(device, thin, [...long, ...odd]);
    });
  });

  test.each(TYPES)("route 'shallow' takes any sides and each k up to 16 in %s", (type) => {
    const sides = [
      [1, 1],
      [37, 49],
      [600, 8],
      [3, 1100],
      [70, 516],
      [1100, 131],
      [33, 300],
    ];
    const trials = Array.from({ length: 34 }, (_, turn): Trial => {
      const [m, n] = sides[turn % sides.length];
      const batch = turn % 3 === 0 ? [2] : [];
      const entries = turn % 6 === 5 ? NOT_FINITE['Inf meets zeros'] : {};
      const recipe = { ...entries, ...TRANSPOSES[turn % 4], batch, types: [type, type] as const };
      const ending = turn % 5 === 4 && { residual: values([n], type, 1), alpha: -0.75 };
      return { ...trialOf([m, n, turn % 17], recipe), ...ending, shift: turn % 4 === 1 ? 1 : 0 };
    });
    return requireAccurate(device, { name: 'shallow', route: 'shallow' }, trials);
  });

  describe.each(TYPES)("route 'whole' in %s", (type) => {
    const types = [type, type] as const;
    const variant = (tileRows: number, tileColumns: number): ProductVariant => ({
      name: `${tileRows} × ${tileColumns}`,
      route: 'whole',
      plan: { tileRows, tileColumns },
    });

    test('takes every edge, orientation and alignment', async () => {
      const short = (trial: Trial) => Math.max(...trial.a.shape, ...trial.b.shape) < 100;
      for (const [rows, columns] of [
        [16, 16],
        [9, 40],
        [40, 12],
        [33, 40],
      ]) {
        await requireAccurate(
          device,
          variant(rows, columns),
          [...edges(rows, columns, type)].filter(short),
        );
      }
      await requireAccurate(device, variant(40, 128), ragged(40, 128, type));
    });

    test('takes runs of members, with either operand shared', async () => {
      const sizes: Sizes[] = [
        [7, 12, 24],
        [1, 5, 9],
        [20, 1, 16],
        [18, 33, 1],
        [34, 35, 19],
      ];
      for (const [turn, [m, n, k]] of sizes.entries()) {
        const trials = TRANSPOSES.map((transposes) =>
          trialOf([m, n, k], { ...transposes, batch: [11], types }),
        );
        trials.push(
          { ...trials[turn % 4], residual: values([11, 1, n], type, 5), alpha: -2, shift: 1 },
          { a: values([m, k], type, 1), b: values([7, k, n], type, 2) },
          { a: values([7, k, m], type, 1), b: values([k, n], type, 2), transposeA: true },
          { a: values([2, 1, m, k], type, 1), b: values([3, k, n], type, 2) },
        );
        await requireAccurate(device, variant(4 * m, n), trials);
      }
    });

    test('mirrors a symmetric product', async () => {
      await requireSymmetric(device, variant(20, 9), [...grams([9, 9], type)]);
      await requireSymmetric(device, variant(24, 24), [...grams([24], type)]);
      const a = values([5, 21, 50], type, 1);
      await requireSymmetric(device, variant(100, 50), [{ a, b: a, transposeA: true }]);
    });

    test('keeps long sums of like terms within the bound', () =>
      requireAccurate(
        device,
        variant(9, 10),
        longSums([250, type === 'float16' ? 1500 : 400], type),
      ));

    test('takes any scales, Inf and NaN', () =>
      requireAccurate(device, variant(20, 11), extremes(35, 150, type)));
  });

  test.for(TYPES)('stacks narrow %s members that share an operand', async (type, { skip }) => {
    if (1024 * (TILES.tiled[type]?.tiles[0].kibibytes ?? 0) > device.facts.sharedMemoryPerBlock)
      skip();
    const trials = [1, 5, 48].flatMap((side) =>
      TRANSPOSES.flatMap((transposes, turn): Trial[] => {
        const [long, k] = [
          [1, 9],
          [70, 33],
          [131, 1],
          [12, 160],
        ][(turn + side) % 4];
        const of = (sizes: Sizes, batch: number[]) =>
          trialOf(sizes, { ...transposes, batch, types: [type, type] });
        return [
          { ...of([long, side, k], [21]), a: of([long, side, k], []).a, alpha: -0.5 },
          { ...of([side, long, k], [21]), b: of([side, long, k], []).b, shift: turn },
        ];
      }),
    );
    const route = type === 'float32' || !device.facts.hopper ? 'tiled' : 'bulk';
    const { hopper } = device.facts;
    const plan = { tileRows: 128, tileColumns: 128, splits: 2, groupSize: 10, hopper };
    await requireAccurate(device, { name: 'stacked', route, plan }, trials);
  });

  test("route 'bulk' stacks float16 members of up to 128 across its widest tile", async ({
    skip,
  }) => {
    if (!device.facts.hopper) skip();
    const types = ['float16', 'float16'] as const;
    const trials = TRANSPOSES.flatMap((transposes, turn): Trial[] => {
      const side = [49, 96, 101, 128][turn];
      const of = (sizes: Sizes, batch: number[]) => trialOf(sizes, { ...transposes, batch, types });
      return [
        { ...of([70, side, 33], [7]), a: of([70, side, 33], []).a },
        { ...of([side, 72, 40], [7]), b: of([side, 72, 40], []).b },
      ];
    });
    const plan = { tileRows: 256, tileColumns: 256, splits: 1, groupSize: 5, hopper: true };
    await requireAccurate(device, { name: 'stacked', route: 'bulk', plan }, trials);
  });

  test("route 'bulk' shares out a last round of float64 tiles by columns", async ({ skip }) => {
    const { hopper, multiprocessors } = device.facts;
    if (!hopper) skip();
    const types = ['float64', 'float64'] as const;
    const trials = [0.01, 0.3, 0.45].map((rest, turn) =>
      trialOf([9, [65, 128, 50][turn], 35], {
        ...TRANSPOSES[turn],
        batch: [multiprocessors + Math.ceil(rest * multiprocessors)],
        types,
      }),
    );
    const plan = { tileRows: 128, tileColumns: 128, splits: 1, groupSize: 2 * multiprocessors };
    await requireAccurate(device, { name: 'bulk', route: 'bulk', plan }, trials);
  });

  test.for([
    [128, 72],
    [40, 128],
    [24, 24],
    [64, 8],
  ])("route 'bulk' takes float64 tiles of %i × %i", async ([tileRows, tileColumns], { skip }) => {
    if (!device.facts.hopper) skip();
    const variant = { name: 'bulk', route: 'bulk', plan: { tileRows, tileColumns } } as const;
    await requireAccurate(device, variant, edges(tileRows, tileColumns, 'float64'));
    await requireAccurate(device, variant, ragged(tileRows, Math.max(tileColumns, 32), 'float64'));
  });

  test("route 'bulk' takes float64 operands that the copy engine brings, or nearly", async ({
    skip,
  }) => {
    if (!device.facts.hopper) skip();
    const types = ['float64', 'float64'] as const;
    // Around the shortest line and the emptiest box that it takes, with even and odd pitches.
    const all: Sizes[] = [
      [47, 48, 64],
      [49, 50, 70],
      [128 + 64, 128 + 65, 32],
      [51, 128, 161],
    ];
    const trials = all.flatMap((sizes) =>
      TRANSPOSES.map((transposes, turn) => {
        const trial = trialOf(sizes, { ...transposes, batch: [3], types });
        const single = trialOf(sizes, { ...transposes, types });
        return { ...trial, ...[{}, { a: single.a }, { b: single.b }, { shift: 1 }][turn] };
      }),
    );
    for (const splits of [1, 2]) {
      const plan = { tileRows: 128, tileColumns: 128, splits, groupSize: 2 };
      await requireAccurate(device, { name: `${splits} splits`, route: 'bulk', plan }, trials);
    }
  });

  describe.each(CASES)('$kernel, $type, $longer × $shorter', (tile) => {
    const { kernel, type, longer, shorter } = tile;
    const { route, hopper } = KERNEL_PLANS[kernel];
    const types = [type, type] as const;
    const ways = sidesOf(kernel, tile);
    const [first, last] = [ways[0], ways[ways.length - 1]];
    const variant = (splits: number, sides = first, groupSize = 8): ProductVariant => ({
      name: `${splits} splits, ${sides.join(' × ')}`,
      route,
      plan: { tileRows: sides[0], tileColumns: sides[1], splits, groupSize, hopper },
    });
    beforeEach(({ skip }) => {
      const { facts } = device;
      if (tile.kibibytes * 1024 > facts.sharedMemoryPerBlock || (hopper && !facts.hopper)) skip();
    });

    test('takes every edge, orientation and alignment', async () => {
      // The oracle is slow, so for picked and paired tiles the two plans share the trials.
      const share = (sides: [number, number], own: number) =>
        [...edges(...sides, type)].filter(
          (_, at) => (kernel !== 'picked' && shorter <= 128) || (at + (at >> 2)) % 2 === own,
        );
      await requireAccurate(device, variant(1), share(first, 0));
      await requireAccurate(device, variant(3, last, 1), share(last, 1));
    });

    test.runIf(longer >= 64)('stores rows that start within sectors', async () => {
      for (const sides of ways)
        await requireAccurate(device, variant(1, sides), ragged(...sides, type));
    });

    test('takes more rows of tiles than a band, and broadcasts', () =>
      requireAccurate(device, variant(1), [
        trialOf([9 * longer + 1, 2 * shorter + 1, 9], { types }),
        { a: values([2, 1, 19, 40], type, 1), b: values([3, 40, 24], type, 2) },
        { a: values([130, 40], type, 3), b: values([3, 40, 24], type, 4) },
      ]));

    test('takes more portions than the card has places for', () => {
      // Some resident blocks work out their portions 16 at a time, and have room for 32.
      const members = Math.ceil(
        (kernel === 'tiled' || kernel === 'small' ? 1.2 : 34) *
          tile.resident *
          device.facts.multiprocessors,
      );
      const trials = [3, 83].map((k) => trialOf([3, 5, k], { batch: [members], types }));
      return requireAccurate(device, variant(1, first, members), trials);
    });

    test('mirrors a symmetric product', async () => {
      const sides = longer === shorter ? [longer - 3, longer, 3 * longer + 1] : [shorter - 1];
      // float16 is made whole on tiles that are not square, at any size.
      if (type === 'float16' && longer !== shorter) sides.push(longer + 5);
      await requireSymmetric(device, variant(1), [...grams(sides, type)]);
      await requireSymmetric(device, variant(2), [...grams(sides.slice(-1), type)]);
    });

    test('keeps long sums of like terms within the bound', async () => {
      const trials = [...longSums([250, 1000, 4001, 30_001], type)];
      for (const splits of [1, 70]) await requireAccurate(device, variant(splits), trials);
    });

    test('takes any scales, Inf and NaN', () =>
      requireAccurate(device, variant(1), extremes(longer + 3, 700, type)));
  });
});
