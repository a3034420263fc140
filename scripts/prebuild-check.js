// What the prebuilt binary promises, checked against the file itself.
import { statSync } from 'node:fs';
import { prebuild } from './platform.js';
import { cudaTools, toolchain } from './toolchain.js';
import { BuildError, outputOf } from './tools.js';

export const ARCHITECTURES = ['80', '90a', '100', '120', '90-ptx'];
const NEWEST_GLIBC_MINOR = 28;
const GLIBC_LIBRARY = /^(ld-linux-(x86-64|aarch64)|lib(c|m|dl|rt|pthread))\.so/;
/** As for Node.js 20. */
export const OLDEST_MACOS = '11.0';
const MAX_TARBALL_BYTES = 50e6;

/**
 * @param {string} text
 * @param {RegExp} pattern
 * @returns {string[]} The distinct values of the pattern's group.
 */
function captures(text, pattern) {
  return [...new Set([...text.matchAll(pattern)].map((match) => match[1]))];
}

/**
 * @param {string} binary
 * @returns {string[]}
 */
function linuxFaults(binary) {
  const elf = outputOf(toolchain.inspector, ['--wide', '--dynamic', '-V', '--sections', binary]);
  return [
    ...captures(elf, /\(NEEDED\).*\[(.+)\]/g)
      .filter((library) => !GLIBC_LIBRARY.test(library))
      .map((library) => `it needs ${library}`),
    ...captures(elf, /Name: GLIBC_(\S+)/g)
      .filter((version) => !(Number(version.split('.')[1]) <= NEWEST_GLIBC_MINOR))
      .map((version) => `it needs glibc ${version}`),
    ...captures(elf, /\((?:RPATH|RUNPATH)\).*\[(.+)\]/g).map((path) => `it searches ${path}`),
    ...captures(elf, / (\.symtab|\.debug_info) /g).map((section) => `it still has ${section}`),
  ];
}

/**
 * @param {string} binary
 * @returns {string[]}
 */
function macFaults(binary) {
  const commands = outputOf(toolchain.inspector, ['-l', binary]);
  return [
    ...captures(commands, /LC_LOAD_DYLIB\n.*\n +name (\S+)/g)
      .filter((library) => !library.startsWith('/usr/lib/'))
      .map((library) => `it needs ${library}`),
    ...captures(commands, /minos (\S+)/g)
      .filter((version) => parseFloat(version) > parseFloat(OLDEST_MACOS))
      .map((version) => `it needs macOS ${version}`),
  ];
}

/**
 * @param {string} binary
 * @returns {string[]}
 */
function missingCode(binary) {
  const listing = outputOf(cudaTools.cuobjdump, ['--list-elf', '--list-ptx', binary]);
  const found = [
    ...captures(listing, /\.sm_(\w+)\.cubin/g),
    ...captures(listing, /\.sm_(\w+)\.ptx/g).map((arch) => `${arch}-ptx`),
  ];
  return ARCHITECTURES.filter((arch) => !found.includes(arch)).map((arch) => `it lacks ${arch}`);
}

/** @returns {number} */
function tarballBytes() {
  // In the foreground, `prepare` would print into the JSON.
  const args = ['pack', '--dry-run', '--json', '--foreground-scripts=false'];
  // A list until npm 11, and then an object.
  return Object.values(JSON.parse(outputOf('npm', args)))[0].size;
}

/** @param {number} bytes */
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

/** @param {string} binary */
export function checkPrebuild(binary) {
  const packed = tarballBytes();
  const faults = process.platform === 'darwin' ? macFaults(binary) : linuxFaults(binary);
  if (prebuild?.cuda) faults.push(...missingCode(binary));
  if (packed >= MAX_TARBALL_BYTES) {
    faults.push(`the tarball is ${megabytes(packed)}, not under ${megabytes(MAX_TARBALL_BYTES)}`);
  }
  if (faults.length > 0) throw new BuildError(`The prebuild is unfit: ${faults.join('; ')}.`);
  console.error(
    `${binary}: ${megabytes(statSync(binary).size)}; the tarball: ${megabytes(packed)}`,
  );
}
