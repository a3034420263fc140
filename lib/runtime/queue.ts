// The JavaScript end of a device's queue: submits calls in order and routes their outcomes back.
import { setImmediate } from 'node:timers';
import { BatchlinError } from '../errors.js';
import { addon, type Connection, type Outcome, type Ticket } from './addon.js';
import { refuseInCapture } from './capture.js';
import { Poller } from './poller.js';
import { collectDropped } from './pressure.js';
import type { Steps, Wait } from './steps.js';

export type Call = (native: Connection, reported: boolean) => Ticket;

interface Delayed {
  readonly call: (native: Connection, reported: boolean) => Ticket | void;
  readonly request?: Request;
  readonly prepare?: Steps<void>;
}

/** A synchronous loop that gets this far ahead of a preparation finishes it. */
const LONGEST_BACKLOG = 16384;

const MEMORY_ADVICE =
  ' A tensor holds its memory until dispose() is called, or the device.scope() that made it ends.';

/** A call whose outcome somebody wants. */
export class Request implements Wait {
  ticket: Ticket | undefined;
  readonly #queue: Queue;
  #result: Outcome | { thrown: unknown } | undefined;
  #promise: Promise<void> | undefined;
  #resolve: (() => void) | undefined;
  #sparesCore = false;

  constructor(queue: Queue) {
    this.#queue = queue;
  }

  get settled(): boolean {
    return this.#result !== undefined;
  }

  /** Whether it has settled with an error. */
  get failed(): boolean {
    const result = this.#result;
    return result !== undefined && ('thrown' in result || result.code !== undefined);
  }

  /** Says that its threads leave some of many cores idle, so that polling takes one from nobody. */
  sparesCore(holds = true): this {
    this.#sparesCore = holds;
    return this;
  }

  settle(result: Outcome | { thrown: unknown }): void {
    this.#result = result;
    this.#resolve?.();
  }

  promise(): Promise<void> {
    this.#queue.poller.start(this.#sparesCore);
    return (this.#promise ??= new Promise((resolve) => (this.#resolve = resolve)));
  }

  /** Gives up after `milliseconds`, unless that is 0. */
  block(milliseconds = 0): void {
    this.#queue.waitFor(this, milliseconds);
  }

  /** The error is made here, not where the outcome arrives, so that it has the caller's stack. */
  *value(): Steps<number> {
    while (this.#result === undefined) yield this;
    if ('thrown' in this.#result) throw this.#result.thrown;
    const { value, code, message = '' } = this.#result;
    if (code === undefined) return value;
    if (code !== 'ERR_OUT_OF_MEMORY') throw new BatchlinError(code, message);
    yield* collectDropped();
    throw new BatchlinError(code, message.includes('dispose') ? message : message + MEMORY_ADVICE);
  }
}

export class Queue {
  static readonly #open = new Set<Queue>();
  static #watchingExit = false;

  readonly native: Connection;
  readonly poller: Poller;
  readonly #requests = new Map<Ticket, Request>();
  /** Calls behind one whose host data is still being prepared. Almost always empty. */
  readonly #backlog: Delayed[] = [];
  #holds = 0;

  constructor(onGpu = false) {
    this.native = new (addon().Connection)(
      () => this.#collect(),
      (code, message) => new BatchlinError(code, message),
    );
    this.poller = new Poller(
      this.native,
      () => this.#collect(),
      () => this.#requests.size > 0,
      onGpu,
    );
    Queue.#open.add(this);
    if (Queue.#watchingExit) return;
    Queue.#watchingExit = true;
    process.on('exit', () => Queue.#open.forEach((queue) => queue.native.park()));
  }

  /** Queues a call that nobody waits for. If it fails, what it writes keeps the error. */
  post(call: Call): void {
    if (this.#backlog.length === 0) call(this.native, false);
    else if (this.#backlog.push({ call }) > LONGEST_BACKLOG) this.flush();
  }

  /** Queues a call. It takes its place in the order now, and is made once `prepare` has ended. */
  request(call: Call, prepare?: Steps<void>): Request {
    const request = new Request(this);
    try {
      refuseInCapture('an awaited function or its Sync twin', "use the tensor's method", this);
    } catch (thrown) {
      request.settle({ thrown });
      return request;
    }
    const delayed = { call, request, prepare };
    if (this.#backlog.length === 0 && !prepare) this.#trySubmit(delayed);
    else if (this.#backlog.push(delayed) === 1) this.#advanceInTurns();
    return request;
  }

  releaseBuffer(handle: number): void {
    if (this.#backlog.length === 0) this.native.releaseBuffer(handle);
    else this.#backlog.push({ call: (native) => native.releaseBuffer(handle) });
  }

  waitFor(request: Request, milliseconds: number): void {
    this.flush();
    if (request.settled || request.ticket === undefined) return;
    this.native.waitFor(request.ticket, milliseconds);
    this.#collect();
  }

  /** What `submit` queues starts only after it returns, or when it waits for a result. */
  holding<T>(submit: () => T): T {
    if (this.#holds++ === 0) this.native.hold();
    try {
      return submit();
    } finally {
      if (--this.#holds === 0) this.native.resume();
    }
  }

  /** Finishes every preparation, so that later calls go straight to the addon. */
  flush(): void {
    while (this.#backlog.length > 0) this.#advance();
  }

  close(): void {
    Queue.#open.delete(this);
    this.poller.close();
    this.native.close();
  }

  #collect(): void {
    for (const outcome of this.native.collect()) {
      this.#requests.get(outcome.ticket)?.settle(outcome);
      this.#requests.delete(outcome.ticket);
    }
  }

  #advanceInTurns(): void {
    this.#advance();
    if (this.#backlog.length > 0) setImmediate(() => this.#advanceInTurns());
  }

  /** Submits the backlog up to the first preparation that pauses. */
  #advance(): void {
    let sent = 0;
    try {
      while (sent < this.#backlog.length && this.#trySubmit(this.#backlog[sent])) sent++;
    } finally {
      this.#backlog.splice(0, sent);
    }
  }

  #trySubmit({ call, request, prepare }: Delayed): boolean {
    try {
      if (prepare?.next().done === false) return false;
      const ticket = call(this.native, request !== undefined);
      if (request && ticket) this.#requests.set((request.ticket = ticket), request);
    } catch (thrown) {
      // The arguments of a posted call were checked when it was made, so only requests get here.
      request?.settle({ thrown });
    }
    return true;
  }
}

/** By the time a request reports a lack of memory, dropped tensors are freed, so try once more. */
export function* retryIfOutOfMemory<T>(attempt: () => Steps<T>): Steps<T> {
  try {
    return yield* attempt();
  } catch (error) {
    if (!(error instanceof BatchlinError) || error.code !== 'ERR_OUT_OF_MEMORY') throw error;
    return yield* attempt();
  }
}
