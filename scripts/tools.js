// Finding and running the programs that a build needs.
import { spawnSync } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join, resolve } from 'node:path';
import { root } from './sources.js';

/** A failure whose message is all that the user needs. */
export class BuildError extends Error {}

/**
 * The path of the first of these programs that is installed.
 * @param {...(string | undefined)} names Names to look up in PATH, or paths.
 * @returns {string | undefined}
 */
export function findProgram(...names) {
  const directories = (process.env.PATH ?? '').split(delimiter);
  return names
    .flatMap((name) => (name ? directories.map((directory) => resolve(directory, name)) : []))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}

/**
 * Runs a program in the root. Its output goes to stderr, so that stdout stays clean for the program
 * that follows the build.
 * @param {string} title
 * @param {string} program
 * @param {string[]} args
 */
export function run(title, program, args) {
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: ['ignore', 2, 2] });
  if (status !== 0) throw new BuildError(`${title} failed${error ? `: ${error.message}` : '.'}`);
}

/**
 * The path of a script of an installed package.
 * @param {string} script For example 'typescript/bin/tsc'.
 * @returns {string}
 */
export function packageScript(script) {
  const [name, ...path] = script.split('/');
  return join(createRequire(import.meta.url).resolve(`${name}/package.json`), '..', ...path);
}

/**
 * Runs a script of an installed package.
 * @param {string} title
 * @param {string} script
 * @param {string[]} args
 */
export function runPackage(title, script, args) {
  run(title, process.execPath, [packageScript(script), ...args]);
}
