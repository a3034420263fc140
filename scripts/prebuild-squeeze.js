// Compresses the GPU code that only newer drivers read. nvcc compresses all of it or none, and drivers
// before 550 cannot unpack it. But no such driver runs a card past 9.0, or compiles this PTX.
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { cudaTools, toolchain } from './toolchain.js';
import { BuildError, outputOf } from './tools.js';

// A fat binary is a header and then entries, each a header and its code. These are offsets in them.
const MAGIC = 0xba55ed50;
const FAT = { size: 8, entries: 16 };
const ENTRY = { kind: 0, headerSize: 4, size: 8, architecture: 28 };
const MACHINE_CODE = 2;
const NEWEST_ON_OLD_DRIVERS = 90;

/**
 * @param {Buffer} fat
 * @returns {Buffer[]}
 */
function entriesOf(fat) {
  const entries = [];
  for (let at = FAT.entries; at < fat.length;) {
    const end = at + fat.readUInt32LE(at + ENTRY.headerSize) + fat.readUInt32LE(at + ENTRY.size);
    entries.push(fat.subarray(at, end));
    at = end;
  }
  return entries;
}

/** @param {Buffer} entry */
const servesOldDrivers = (entry) =>
  entry.readUInt16LE(ENTRY.kind) === MACHINE_CODE &&
  entry.readUInt32LE(ENTRY.architecture) <= NEWEST_ON_OLD_DRIVERS;

/**
 * Gives a fat binary these entries, in place. The rest of it becomes zeros, which pack to nothing.
 * @param {Buffer} fat
 * @param {Buffer[]} entries
 */
function rewrite(fat, entries) {
  const body = Buffer.concat(entries);
  if (FAT.entries + body.length > fat.length) return;
  fat.fill(0, FAT.entries).set(body, FAT.entries);
  fat.writeUInt32LE(body.length, FAT.size);
}

/**
 * @param {Buffer} fat
 * @param {string} folder An empty one.
 */
function squeeze(fat, folder) {
  const entries = entriesOf(fat);
  const [plain, packed] = [join(folder, 'plain.fatbin'), join(folder, 'packed.fatbin')];
  writeFileSync(plain, fat);
  outputOf(cudaTools.cuobjdump, ['--extract-elf=all', '--extract-ptx=all', plain], folder);
  const images = readdirSync(folder).flatMap((file) => {
    const [, number, kind] = /\.sm_(\d+)a?\.(cubin|ptx)$/.exec(file) ?? [];
    if (!kind || (kind === 'cubin' && Number(number) <= NEWEST_ON_OLD_DRIVERS)) return [];
    return `--image3=kind=${kind === 'ptx' ? kind : 'elf'},sm=${number},file=${file}`;
  });
  const args = ['-64', '--compress-mode=size', `--create=${packed}`, ...images];
  outputOf(cudaTools.fatbinary, args, folder);

  const squeezed = [...entries.filter(servesOldDrivers), ...entriesOf(readFileSync(packed))];
  if (squeezed.length !== entries.length) throw new BuildError('Compressing lost some GPU code.');
  rewrite(fat, squeezed);
}

/** @param {string} path The addon, which is changed in place. */
export function squeezeGpuCode(path) {
  const sections = outputOf(toolchain.inspector, ['--wide', '--sections', path]);
  const [, offset, size] = /\.nv_fatbin +\w+ +\w+ (\w+) (\w+)/.exec(sections) ?? [];
  const addon = readFileSync(path);
  const start = parseInt(offset, 16);
  for (let at = start; at < start + parseInt(size, 16);) {
    if (addon.readUInt32LE(at) !== MAGIC) throw new BuildError(`No fat binary starts at ${at}.`);
    const end = at + FAT.entries + addon.readUInt32LE(at + FAT.size);
    const folder = mkdtempSync(join(tmpdir(), 'batchlin-'));
    try {
      squeeze(addon.subarray(at, end), folder);
    } finally {
      rmSync(folder, { recursive: true });
    }
    at = end;
  }
  writeFileSync(path, addon);
}
