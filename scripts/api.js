// Records the public interface in api/, or with --check fails if that record is out of date.
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './sources.js';
import { BuildError, outputOf, runMain } from './tools.js';

const fresh = join(root, 'build/api');

/**
 * @param {string} name
 * @param {string} entry
 * @returns {string} The declarations that `entry` exports, and all that those refer to.
 */
function declarations(name, entry) {
  const config = ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: join(root, 'package.json'),
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: entry,
      compiler: { tsconfigFilePath: 'tsconfig.dist.json' },
      newlineKind: 'lf',
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: fresh,
        reportTempFolder: join(fresh, 'temporary'),
        includeForgottenExports: true,
      },
    },
  });
  const { succeeded } = Extractor.invoke(config, {
    localBuild: true,
    messageCallback(message) {
      message.handled = message.logLevel !== 'error';
    },
  });
  if (!succeeded) throw new BuildError(`Reading the declarations of ${entry} failed.`);
  // Whether a member has a comment is no part of the interface.
  return readFileSync(join(fresh, `${name}.api.md`), 'utf8')
    .replace(/^ *\/\/ (@public )?\(undocumented\)\n|^\/\/ (@public|\(No @packageDoc.*)\n/gm, '')
    .replace(/\n{3,}/g, '\n\n');
}

await runMain(() => {
  mkdirSync(fresh, { recursive: true });
  const records = {
    'api/batchlin.api.md': declarations('batchlin', 'dist/index.d.ts'),
    'api/io.api.md': declarations('io', 'dist/io/index.d.ts'),
    'api/command-line.txt': outputOf(process.execPath, ['dist/cli/bin.js', '--help']),
  };
  if (!process.argv.includes('--check')) {
    for (const [path, text] of Object.entries(records)) writeFileSync(join(root, path), text);
    return;
  }
  const changed = Object.entries(records).filter(([path, input]) => {
    return (
      spawnSync('diff', ['-u', path, '-'], { cwd: root, input, stdio: ['pipe', 2, 2] }).status !== 0
    );
  });
  if (changed.length === 0) return;
  throw new BuildError(
    'The public interface has changed. If no released program can break by it, run `npm run api` ' +
      'and commit api/.',
  );
});
