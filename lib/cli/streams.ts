// What a run of the command line has of the outside world.
import type { Writable } from 'node:stream';

export interface Streams {
  readonly stdout: Writable;
  readonly stderr: Writable & { readonly isTTY?: boolean; readonly columns?: number };
  /** Stops the run, as Ctrl-C does. */
  readonly signal?: AbortSignal;
}

/** Resolves once the stream has taken the text, so that a slow reader holds the writer back. */
export function print(stream: Writable, text: string): Promise<void> {
  return new Promise((resolve, reject) => {
    stream.write(text, (error) => (error ? reject(error) : resolve()));
  });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** For a wait that cannot be stopped, and that leaves nothing behind if it is abandoned. */
export function unlessAborted<T>(wait: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason as Error);
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    void wait.then(resolve, reject).finally(() => signal?.removeEventListener('abort', abort));
  });
}
