// The package's own files: its manifest, and the binary that suits this machine.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { BatchlinError } from '../errors.js';

// dist/ is CommonJS, and vitest gives the sources the same two names.
const root = join(__dirname, '../..');
const load = createRequire(__filename);

export function version(): string {
  return (load(join(root, 'package.json')) as { version: string }).version;
}

/** A binary built here, in build/Release, goes before a prebuilt one. Throws if there is neither. */
export function binaryPath(): string {
  return (load('node-gyp-build') as { resolve(folder: string): string }).resolve(root);
}

function remedy(): string {
  if (process.platform === 'win32') {
    return 'On Windows, run `wsl --install`, and install Node.js and batchlin inside WSL2.';
  }
  return (
    'The prebuilt binaries are for Linux with glibc 2.28 or later, on x86-64 and Arm64, and for ' +
    'macOS on Arm64. To build one, with a C++20 compiler, run `npm rebuild batchlin` with its ' +
    `install script allowed (see ${join(root, 'docs/install.md')}), or in a clone ` +
    `\`npm run build\`. If ${join(root, 'build')} came from another machine, delete it first.`
  );
}

export function loadBinary(): unknown {
  try {
    return load(binaryPath());
  } catch (cause) {
    const reason = (cause as Error).message.split('\n')[0];
    const message = `Cannot load the native addon: ${reason}\n${remedy()}`;
    throw new BatchlinError('ERR_ADDON', message, { cause });
  }
}
