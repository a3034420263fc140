#!/usr/bin/env node
// The command line, but the first run that would finish factor-2.npy stops short of it, and leaves
// its process id in `held` for whoever is to kill it.
import { appendFileSync, existsSync, promises, writeFileSync } from 'node:fs';

const { rename } = promises;
promises.rename = (from, to) => {
  if (!to.endsWith('factor-2.npy') || existsSync('held')) {
    appendFileSync('finished', `${to}\n`);
    return rename(from, to);
  }
  writeFileSync('held', String(process.pid));
  return new Promise(() => setInterval(() => undefined, 1000));
};
await import('../../../dist/cli/bin.js');
