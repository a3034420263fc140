// Launches each GPU kernel a few times at small sizes, for compute-sanitizer to watch.
//
//   compute-sanitizer --tool memcheck node build/js/bench/sanitize.js [section ...]
//
// No section stands for all, and --list prints their names. A variant of Cholesky with changes to
// its plan is a section too. With --device cpu it takes the CPU's routes.
//
// Inputs are made and results judged on the host, so the sanitizer sees only the library's kernels.
import { parseArgs } from 'node:util';

import { openDevice } from 'batchlin';

import { parseVariant } from '../test/support/variants.js';
import { choice } from './options.js';
import { arraySections } from './sanitize/arrays.js';
import { choleskySections, variantSection } from './sanitize/cholesky.js';
import { eighSections } from './sanitize/eigh.js';
import { expertSections } from './sanitize/experts.js';
import { factorSections } from './sanitize/factors.js';
import { luSections } from './sanitize/lu.js';
import { methodSections } from './sanitize/methods.js';
import { pivotedSection } from './sanitize/pivoted.js';
import { launchProducts } from './sanitize/products.js';
import { qrSections } from './sanitize/qr.js';
import type { Section, Sections } from './sanitize/section.js';
import { segmentsSection } from './sanitize/segments.js';
import { svdSections } from './sanitize/svd.js';
import { launchTiles } from './sanitize/tiles.js';

const MOST_SHOWN = 12;

async function report(name: string, launch: Section): Promise<void> {
  const start = performance.now();
  const breaches = await launch();
  const seconds = ((performance.now() - start) / 1e3).toFixed(1);
  const verdict = breaches.length === 0 ? 'right' : `${breaches.length} WRONG`;
  console.log(`${name}: ${verdict} (${seconds} s)`);
  for (const breach of breaches.slice(0, MOST_SHOWN)) console.log(`  ${breach}`);
  if (breaches.length > 0) process.exitCode = 1;
}

const { values, positionals: names } = parseArgs({
  allowPositionals: true,
  options: { device: { type: 'string', default: 'cuda' }, list: { type: 'boolean' } },
});
const device = await openDevice(choice('device', values.device, ['cpu', 'cuda']));
const sections: Sections = new Map([
  ...choleskySections(device),
  ['linear', () => launchProducts(device, 'linear')],
  ['linear/gemv', () => launchProducts(device, 'linear', 'gemv')],
  ['matmul', () => launchProducts(device, 'matmul')],
  ...(['float16', 'float32', 'float64'] as const).map((dtype): [string, Section] => [
    `tiles/${dtype}`,
    () => launchTiles(device, dtype),
  ]),
  ...eighSections(device),
  ...expertSections(device),
  ...factorSections(device),
  ['pivoted', pivotedSection(device)],
  ['segments', segmentsSection(device)],
  ...luSections(device),
  ...methodSections(device),
  ...qrSections(device),
  ...svdSections(device),
  ...arraySections(device),
]);

function sectionNamed(name: string): [string, Section] {
  const section = sections.get(name);
  if (section) return [name, section];
  if (name === 'planned' || name.includes(':'))
    return [name, variantSection(device, parseVariant(name))];
  throw new Error(`"${name}" is none of ${[...sections.keys()].join(', ')}`);
}

for (const [name, section] of names.length > 0 ? names.map(sectionNamed) : sections) {
  if (values.list) console.log(name);
  else await report(name, section);
}
