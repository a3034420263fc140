// Reads the measurements of the Palmer penguins.
import { readFile } from 'node:fs/promises';

import { inProject } from './program.js';

export const PENGUINS = inProject('node_modules/vega-datasets/data/penguins.json');
export const FEATURES = [
  'Beak Length (mm)',
  'Beak Depth (mm)',
  'Flipper Length (mm)',
  'Body Mass (g)',
];

export interface Penguins {
  /** A row of FEATURES for each bird. */
  measures: number[][];
  species: string[];
}

/** Leaves out the birds that lack a measurement. */
export async function readPenguins(path: string): Promise<Penguins> {
  const all = JSON.parse(await readFile(path, 'utf8')) as Record<string, string | number | null>[];
  const birds = all.filter((bird) => FEATURES.every((name) => typeof bird[name] === 'number'));
  if (birds.length === 0) throw new Error(`${path} has no row with ${FEATURES.join(', ')}.`);
  return {
    measures: birds.map((bird) => FEATURES.map((name) => Number(bird[name]))),
    species: birds.map(({ Species }) => String(Species)),
  };
}
