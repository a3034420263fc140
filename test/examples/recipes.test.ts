// The code of docs/recipes.md, taken from the page and run on the built package.
import { it } from 'vitest';

import { describeDevices } from '../support/devices.js';
import { blocksOf, expectPrintsComments } from '../support/pages.js';

const [start, ...recipes] = blocksOf('docs/recipes.md', 'js');

describeDevices('the recipes', (id) => {
  it.each(recipes.map((code, at) => [at + 1, code]))('%i prints its comments', (_, code) => {
    expectPrintsComments(start + code, { BATCHLIN_DEVICE: id });
  });
});
