// A progress bar on standard error, drawn only if that is a terminal.
import type { Streams } from './streams.js';

const MOST_CELLS = 40;
/** The brackets, the percentage, and a last column left free so that the line cannot wrap. */
const FRAME_CELLS = 8;
const ERASE_LINE = '\r\x1b[K';

export class ProgressBar {
  readonly #stream: Streams['stderr'];
  #percent: number | undefined;

  constructor(stream: Streams['stderr']) {
    this.#stream = stream;
  }

  show(fraction: number): void {
    const percent = Math.floor(100 * fraction);
    if (!this.#stream.isTTY || percent === this.#percent) return;
    this.#percent = percent;
    const cells = Math.max(
      Math.min(MOST_CELLS, (this.#stream.columns || Infinity) - FRAME_CELLS),
      0,
    );
    const bar = '#'.repeat(Math.floor(cells * fraction)).padEnd(cells, '-');
    this.#stream.write(`\r[${bar}] ${String(percent).padStart(3)}%`);
  }

  erase(): void {
    if (this.#percent !== undefined) this.#stream.write(ERASE_LINE);
    this.#percent = undefined;
  }
}
