// Ends in one of several ways, and prints which. Arguments: the device and the ending.
import { writeSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { cholesky, openDevice } from 'batchlin';
import { diagonal } from './diagonal.js';

const [id, ending] = process.argv.slice(2);
const report = () => void writeSync(1, JSON.stringify(ending));

/** Queues far more work than a CPU could finish before the test gives up. */
async function queueMuch() {
  const a = await (await openDevice(id)).upload(diagonal(1, 4096));
  const out = a.choleskyEx();
  for (let turn = 0; turn < 10_000; turn++) {
    a.choleskyEx({ out: { factor: out.factor, info: out.info } });
  }
  return out.info;
}

/** @type {Record<string, () => Promise<void> | void>} */
const endings = {
  async idle() {
    const a = await (await openDevice(id)).upload(diagonal(2, 8));
    await a.choleskyEx().factor.read();
    report();
  },
  unawaited() {
    void cholesky(diagonal(1, 1024), { device: id }).then(report);
  },
  async unread() {
    await queueMuch();
    report();
  },
  async exit() {
    void (await queueMuch()).read();
    void cholesky(diagonal(1, 1024), { device: id });
    await setTimeout(20);
    report();
    process.exit(0);
  },
  async long() {
    const onProgress = () => {
      report();
      process.exit(0);
    };
    await cholesky(diagonal(4, 4096), { device: id, onProgress });
  },
  opening() {
    void cholesky(diagonal(1, 1024), { device: id });
    report();
    process.exit(0);
  },
};

await endings[ending]();
