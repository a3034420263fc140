// Finding and running the programs that a build needs.
import { spawnSync } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join, resolve } from 'node:path';
import { root } from './sources.js';

/** A failure whose message is all that the user needs. */
export class BuildError extends Error {}

/**
 * An environment variable that must be unset or one of `values`.
 * @template {string} T
 * @param {string} name
 * @param {T[]} values
 * @returns {T | undefined}
 */
export function setting(name, values) {
  const { env } = process;
  const value = values.find((known) => known === env[name]);
  if (value !== undefined || !env[name]) return value;
  throw new BuildError(
    `Expected ${name} to be ${values.join(' or ')}, but received '${env[name]}'.`,
  );
}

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
 * What a program prints.
 * @param {string} program
 * @param {string[]} args
 * @param {string} [cwd]
 * @returns {string}
 */
export function outputOf(program, args, cwd = root) {
  const options = { cwd, maxBuffer: Infinity };
  const { status, error, stdout, stderr } = spawnSync(program, args, options);
  if (status !== 0) throw new BuildError(`${program} failed: ${error?.message ?? stderr}`);
  return stdout.toString();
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
 * @param {string} name
 * @returns {boolean}
 */
export function hasPackage(name) {
  try {
    return Boolean(packageScript(name));
  } catch {
    return false;
  }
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

/**
 * Runs a script's body. A BuildError is printed without its stack.
 * @param {() => unknown} main
 */
export async function runMain(main) {
  try {
    await main();
  } catch (error) {
    console.error(error instanceof BuildError ? error.message : error);
    process.exitCode = 1;
  }
}
