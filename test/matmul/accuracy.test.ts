// Every route of the dense product against the float64 oracle, element by element.
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';

import { openDevice, type Device } from '../../lib/index.js';
import { describeDevices } from '../support/devices.js';
import { faultOf } from '../support/product-oracle.js';
import { multiply, productVariants, requireAccurate, values } from '../support/products.js';
import type { Entry, ProductVariant, Trial } from '../support/products.js';
import { NOT_FINITE, SCALED, TRANSPOSES, trialOf, WIDE } from './recipes.js';
import type { Recipe, Sizes } from './recipes.js';

const SIZES: Sizes[] = [
  [1, 1, 1],
  [6, 6, 6],
  [3, 5, 7],
  [16, 16, 16],
  [15, 9, 13],
  [2, 16, 1],
  [8, 4, 12],
  [17, 15, 16],
  [31, 32, 17],
  [32, 32, 32],
  [33, 31, 65],
  [63, 65, 33],
  [64, 64, 64],
  [127, 129, 31],
  [129, 63, 127],
  [128, 128, 128],
  [65, 130, 129],
  [1, 131, 257],
  [133, 3, 260],
];

function sizesFor({ largest = Infinity }: ProductVariant): Sizes[] {
  return SIZES.filter((sizes) => Math.max(...sizes) <= largest);
}

/** Every mix of the options, each at the next size. Both lists of sizes have a prime length. */
function* optionMixes(variant: ProductVariant, types: Required<Recipe>['types']): Generator<Trial> {
  const sizes = variant.largest ? SIZES.slice(0, 7) : SIZES;
  let turn = types[1] === 'float16' ? 5 : 0;
  for (const transposes of TRANSPOSES) {
    for (const activation of [undefined, 'silu', 'gelu'] as const) {
      for (const ending of ['plain', 'residual', 'accumulate']) {
        const [m, n, k] = sizes[turn++ % sizes.length];
        const batch = m * n * k > 1e5 ? [] : turn % 2 ? [3] : [];
        const trial = trialOf([m, n, k], { ...transposes, batch, types });
        const added = ending === 'residual' && turn % 4 === 0 ? [n] : [...batch, m, n];
        yield {
          ...trial,
          ...(turn % 5 < 2 && { alpha: -0.75, beta: 2.5 }),
          activation,
          gate: activation && values(trial.a.shape, types[0], turn, (random) => 3 * random),
          residual: ending === 'plain' ? undefined : values(added, types[0], turn + 99),
          accumulate: ending === 'accumulate',
          shift: [0, 1, 0, 2, 3][turn % 5],
        };
      }
    }
  }
}

function* families(variant: ProductVariant, recipes: Record<string, Recipe>): Generator<Trial> {
  const all: Sizes[] = [
    [13, 11, 15],
    [131, 67, 150],
    [9, 20, 2100],
  ];
  let turn = 0;
  for (const [label, recipe] of Object.entries(recipes)) {
    for (const sizes of variant.largest ? all.slice(0, 1) : all) {
      yield { label, ...trialOf(sizes, { ...recipe, ...TRANSPOSES[turn++ % 4] }) };
    }
  }
}

function* broadcasts(side: number): Generator<Trial> {
  const [m, n, k] = [side - 2, side - 1, side];
  const shapes: [a: number[], b: number[], residual: number[]][] = [
    [
      [5, m, k],
      [k, n],
      [5, m, n],
    ],
    [
      [5, m, k],
      [k, n],
      [m, 1],
    ],
    [[m, k], [5, k, n], []],
    [
      [2, 1, m, k],
      [3, k, n],
      [3, 1, n],
    ],
    [
      [2, 3, m, k],
      [2, 1, k, n],
      [2, 3, m, n],
    ],
    [
      [2, 1, 2, m, k],
      [1, 3, 1, k, n],
      [2, 1, 1, 1, 1],
    ],
    [
      [7, 1, k],
      [k, n],
      [7, 1, 1],
    ],
    [[k], [k], []],
    [[k], [3, k, n], [3, n]],
    [[3, m, k], [k], [m]],
    [[3, m, 0], [0, n], [n]],
  ];
  for (const [a, b, residual] of shapes) {
    const trial = { a: values(a, 'float32', 1), b: values(b, 'float32', 2) };
    yield trial;
    yield { ...trial, gate: values(a, 'float32', 3), residual: values(residual, 'float16', 4) };
  }
}

test('the oracle finds one element that is off by twice the bound', () => {
  const trial = trialOf([2, 2, 4], { a: () => 1, b: () => 1 });
  const off = (error: number): Float64Array => Float64Array.of(4, 4, 4 + error * 2 ** -23, 4);
  expect(faultOf(trial, off(60))).toBeUndefined();
  expect(faultOf(trial, off(128))).toMatch(/^1 of 4 wrong; \[0\]\[1\]\[0\]/);
  expect(faultOf(trial, off(NaN))).toMatch(/is NaN, not 4/);
});

describeDevices('matmul', (id) => {
  let device: Device;
  beforeAll(async () => {
    device = await openDevice(id);
  });

  describe.each(productVariants[id])('$name', (variant) => {
    const judge = (trials: Iterable<Trial>): Promise<void> =>
      requireAccurate(device, variant, trials);
    const side = variant.largest ? 12 : 70;
    beforeEach(({ skip }) => {
      if (variant.plan?.cublasLt && !device.facts.cublasLt) skip();
    });

    test('takes odd sizes', () =>
      judge(
        sizesFor(variant).map((sizes, at) =>
          trialOf(sizes, { ...TRANSPOSES[at % 4], batch: Math.max(...sizes) <= 32 ? [67] : [] }),
        ),
      ));

    test('takes every mix of options', () => judge(optionMixes(variant, ['float32', 'float32'])));

    test('takes float16 weights', () => judge(optionMixes(variant, ['float32', 'float16'])));

    test('gives float16', () =>
      judge([...optionMixes(variant, ['float16', 'float16'])].filter((_, at) => at % 4 === 0)));

    if (variant.route !== 'tensor') {
      test('gives float64', () =>
        judge([
          ...[...optionMixes(variant, ['float64', 'float64'])].filter((_, at) => at % 2 === 0),
          trialOf([side, side, side], { types: ['float32', 'float64'] }),
          trialOf([side, side, side], { types: ['float64', 'float16'] }),
        ]));
    }

    if (variant.route !== 'tensor' && !variant.largest) {
      const types = ['float64', 'float64'] as const;
      test('keeps long float64 sums of equal terms within the bound', () =>
        judge([
          trialOf([2, 2, 600_001], { ...SCALED.constant, types }),
          trialOf([70, 131, 1100], { types }),
        ]));

      test('carries Inf and NaN in float64', () =>
        judge(
          Object.values(NOT_FINITE).map((recipe) => trialOf([35, 67, 41], { ...recipe, types })),
        ));
    }

    test('broadcasts', () => judge(broadcasts(side / (variant.largest ? 1 : 2))));

    test('takes any scale of rows and columns', () => judge(families(variant, SCALED)));

    if (!variant.precision) {
      test('takes any scales within a row', () => judge(families(variant, WIDE)));

      test('carries Inf and NaN', () => judge(families(variant, NOT_FINITE)));

      test('gives 1024.5 I by I exactly', async () => {
        const diagonal =
          (value: number): Entry =>
          (_, row, at) =>
            row === at ? value : 0;
        const trial = trialOf([side, side, side], { a: diagonal(1024.5), b: diagonal(1) });
        const got = await multiply(device, variant, trial);
        expect(got.findIndex((value, at) => value !== trial.a.data[at])).toBe(-1);
      });
    }

    if (!variant.plan?.cublasLt) {
      test('activates gates of any size', () =>
        judge(
          (['silu', 'gelu'] as const).flatMap((activation) =>
            [200, 1e4, 1e30].map((size) => {
              const trial = trialOf([side, side, side]);
              const gate = values(
                trial.a.shape,
                'float32',
                5,
                (random) => Math.sign(random) * size,
              );
              return { ...trial, label: `gates of ±${size}`, gate, activation };
            }),
          ),
        ));
    }

    if (!variant.largest) {
      test('takes long sums and many tiles', () =>
        judge([
          trialOf([515, 390, 520], { transposeB: true }),
          trialOf([257, 260, 300], { transposeA: true, batch: [3] }),
          trialOf([1, 1, 100_003]),
          { label: 'constant', ...trialOf([9, 10, 20_001], SCALED.constant) },
          { label: 'positive', ...trialOf([10, 9, 20_001], SCALED.positive) },
        ]));
    }

    test('gives the same bits again', async () => {
      const trial = trialOf(variant.largest ? [7, 9, 11] : [37, 41, 4200], { batch: [2] });
      const bits = async (): Promise<Buffer> =>
        Buffer.from((await multiply(device, variant, trial)).buffer);
      const first = await bits();
      for (let repeat = 0; repeat < 2; repeat++) expect(first.equals(await bits())).toBe(true);
    });
  });
});
