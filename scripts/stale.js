// Runs a build step only when its inputs have changed, and in one process at a time.
import { createHash } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { root } from './sources.js';

const stamps = join(root, 'build/stamps');

/**
 * @param {string} path
 * @returns {string | undefined}
 */
function readIfThere(path) {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return undefined;
  }
}

/**
 * @param {number} pid
 * @returns {boolean}
 */
function isRunning(pid) {
  try {
    return pid !== process.pid && process.kill(pid, 0);
  } catch (error) {
    return /** @type {NodeJS.ErrnoException} */ (error).code === 'EPERM';
  }
}

/**
 * Waits until `lock` holds this process's id. A lock whose holder has died is taken over.
 * @param {string} lock
 */
async function acquire(lock) {
  const claim = `${lock}.${process.pid}`;
  for (let attempt = 0; ; attempt++) {
    // Linking makes the lock appear with its content already in place.
    writeFileSync(claim, String(process.pid));
    try {
      return linkSync(claim, lock);
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'EEXIST') throw error;
    } finally {
      rmSync(claim);
    }
    const holder = readIfThere(lock);
    if (holder !== undefined && !isRunning(Number(holder))) rmSync(lock, { force: true });
    else if (attempt === 0) console.error(`Waiting for the build in process ${holder}.`);
    await setTimeout(200);
  }
}

/**
 * @typedef {object} Step
 * @property {string} name
 * @property {() => string[]} inputs Paths from the root, as are the outputs.
 * @property {string[]} outputs
 * @property {unknown} [settings] Anything else that the outputs depend on.
 * @property {() => void} build
 */

/** @param {Step} step */
export async function buildIfStale({ name, inputs, outputs, settings, build }) {
  const stamp = join(stamps, name);
  const digest = () => {
    const hash = createHash('sha256').update(JSON.stringify(settings ?? null));
    for (const path of inputs()) hash.update(`\0${path}\0${readIfThere(join(root, path))}`);
    return hash.digest('hex');
  };
  const fresh = () =>
    readIfThere(stamp) === digest() && outputs.every((path) => existsSync(join(root, path)));
  if (fresh()) return;

  mkdirSync(stamps, { recursive: true });
  await acquire(`${stamp}.lock`);
  try {
    if (fresh()) return;
    const before = digest();
    rmSync(stamp, { force: true });
    build();
    writeFileSync(stamp, before);
  } finally {
    rmSync(`${stamp}.lock`, { force: true });
  }
}
