// An install from a git URL, which has no prebuild and so compiles the addon. It takes minutes and
// needs the registry, so it runs only with BATCHLIN_TEST_GIT_INSTALL=1.
import { realpathSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';

import { copySources, newProject, succeed } from '../support/consumer.js';
import { scratch } from '../support/files.js';

const folder = realpathSync(scratch('').folder);

it.runIf(process.env.BATCHLIN_TEST_GIT_INSTALL === '1')(
  'builds itself',
  { timeout: 3_600_000 },
  () => {
    const repository = copySources(join(folder, 'repository'));
    const identity = ['-c', 'user.name=batchlin', '-c', 'user.email=batchlin@example.invalid'];
    for (const args of [['init'], ['add', '.'], ['commit', '--no-gpg-sign', '-m', 'The sources']]) {
      succeed(repository, ['git', ...identity, ...args]);
    }
    const url = `git+file://${repository}`;
    const project = newProject(join(folder, 'project'), url);
    succeed(project, ['npm', 'install', '--prefer-offline', '--no-audit', url], {
      npm_config_allow_git: 'root',
    });

    const report = JSON.parse(
      succeed(project, 'npm exec --no -- batchlin doctor --json'.split(' ')),
    );
    expect(report).toMatchObject({
      ok: true,
      binary: join(project, 'node_modules/batchlin/build/Release/batchlin.node'),
    });
    const hasCuda = !report.whyNoGpu?.includes('no CUDA back end');
    if (process.env.BATCHLIN_CUDA) expect(hasCuda).toBe(process.env.BATCHLIN_CUDA === '1');
  },
);
