// What differs among the platforms that the package has a binary for.
import { BuildError } from './tools.js';

export const platform = `${process.platform}-${process.arch}`;

/**
 * `conda` is the start of the compilers' names. macOS has its own.
 * @type {Record<string, { cuda: boolean, conda?: string } | undefined>}
 */
const PREBUILDS = {
  'linux-x64': { cuda: true, conda: 'x86_64-conda-linux-gnu' },
  'linux-arm64': { cuda: false, conda: 'aarch64-conda-linux-gnu' },
  'darwin-arm64': { cuda: false },
};

export const PLATFORMS = Object.keys(PREBUILDS);

/** Undefined where there is none. */
export const prebuild = PREBUILDS[platform];

export function refuseWindows() {
  if (process.platform !== 'win32') return;
  throw new BuildError(
    'batchlin runs on Windows through WSL2. Run `wsl --install`, and install Node.js and batchlin ' +
      "inside it. A GPU needs only NVIDIA's driver for Windows.",
  );
}
