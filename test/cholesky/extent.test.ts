// Batches and orders at the limits: partial groups, grids past 65,535, and offsets past 2³¹ bytes and
// 2³² elements. `verify` also holds each call to the bound on device memory.
import { contractFamilies } from '../support/families.js';
import {
  describeCholesky,
  elementBytes,
  isNarrowed,
  type Lab,
  type Mode,
  plainMode,
  routesFor,
  twoModes,
} from '../support/lab.js';
import { takes, variantsFor } from '../support/variants.js';

const { covariance, graded, tridiagonal } = contractFamilies;
/** Dense and well conditioned, yet made in n² steps. */
const kernel = { 'kernel+1e-1': contractFamilies['kernel+1e-1'] };

type Shape = [batch: number, n: number];

async function verifyShapes(
  lab: Lab,
  families: Parameters<Lab['sample']>[0],
  shapes: Shape[],
  modes: Mode[],
): Promise<void> {
  for (const [batch, n] of shapes) {
    await lab.tidy(async () => lab.verify(await lab.sample(families, batch, n), modes));
  }
}

describeCholesky('batches', (test, setting) => {
  const { id } = setting;
  for (const variant of variantsFor(setting)) {
    const sizes = (id === 'cpu' ? [3, 16, 33, 130] : [2, 3, 8, 16, 33, 64, 200, 520]).filter((n) =>
      takes(variant, n),
    );
    const shapes = sizes.flatMap((n) =>
      [1, 2, 3, 4, 5, 6, 7, 8, 9].map((batch): Shape => [batch, n]),
    );
    test('1 to 9 matrices', (lab) => verifyShapes(lab, kernel, shapes, twoModes), variant);
  }

  for (const variant of routesFor(setting)) {
    const shapes: Shape[] = [[65536, id === 'cpu' ? 3 : 7]];
    test('65,536 matrices', (lab) => verifyShapes(lab, { graded }, shapes, twoModes), variant);
  }

  // Orders this small are not narrowed.
  if (isNarrowed(setting)) return;

  const sizes = id === 'cpu' ? [2] : [1, 4, 6, 17, 33];
  const shapes = sizes.map((n): Shape => [2 ** 20 + 1, n]);
  const modes = id === 'cpu' ? [plainMode] : twoModes;
  test('2²⁰ + 1 matrices', (lab) => verifyShapes(lab, { tridiagonal, ...kernel }, shapes, modes));
});

/** Room for the input, a copy, the factor and the workspace. */
function fits({ device, setting }: Lab, [batch, n]: Shape): boolean {
  const copies = isNarrowed(setting) ? 4.4 : 3.7;
  return copies * elementBytes(setting) * batch * n * n < device.facts.totalMemory;
}

describeCholesky(
  'large problems',
  (test, setting) => {
    // Float64 takes half as many matrices, and so passes 2³¹ elements in the same memory.
    const past = (count: number): number => (count * 4) / elementBytes(setting) + 1;
    const large: [Shape, Parameters<Lab['sample']>[0], Mode[]][] = [
      [[1, 23171], kernel, twoModes],
      [[1, 32768], { covariance }, [plainMode]],
      [[past(256), 4096], kernel, [plainMode]],
      [[past(2 ** 22), 32], kernel, [plainMode]],
      [[past(2 ** 18), 128], kernel, [{ upper: true, inPlace: true }]],
    ];
    // Two of them reach the offsets of narrowing: within a matrix, and across a batch.
    for (const [shape, families, modes] of isNarrowed(setting) ? [large[0], large[2]] : large) {
      test(`${shape[0]} × ${shape[1]}² is right to the last element`, async (lab) => {
        if (!fits(lab, shape)) lab.skip('the GPU has too little memory');
        await verifyShapes(lab, families, [shape], modes);
      });
    }

    // Orders just past an edge have the most padding, and so the most workspace for their size.
    const shapes: Shape[] = [
      [16384, 100],
      [8192, 129],
      [2000, 385],
      [640, 513],
      [40, 2049],
    ];
    for (const variant of routesFor(setting).filter((one) => takes(one, 2049))) {
      test(
        'workspace stays within its share of the input plus 256 MiB',
        (lab) => verifyShapes(lab, kernel, shapes, [plainMode]),
        variant,
      );
    }
  },
  ['cuda'],
);
