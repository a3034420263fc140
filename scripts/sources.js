// The one list of native sources, found by directory. Both build systems run this file:
// `node scripts/sources.js native` prints the paths under native/, one to a line.
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

/**
 * Sorted paths, relative to the root, of the files under `directory` whose names match.
 * @param {string} directory
 * @param {RegExp} pattern
 * @returns {string[]}
 */
export function filesUnder(directory, pattern) {
  if (!existsSync(join(root, directory))) return [];
  return readdirSync(join(root, directory), { withFileTypes: true })
    .flatMap((entry) => {
      const path = `${directory}/${entry.name}`;
      if (entry.isDirectory()) return filesUnder(path, pattern);
      return pattern.test(entry.name) ? [path] : [];
    })
    .sort();
}

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  for (const path of filesUnder(process.argv[2], /\.(cc|cpp|cu)$/)) console.log(path);
}
