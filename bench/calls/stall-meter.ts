// Measures the gaps between turns of the event loop, with a timer, so that the thread can sleep.
import { setTimeout as sleep } from 'node:timers/promises';

import { collectGarbage } from '../garbage.js';

/** In milliseconds. */
export interface Stall {
  /** The longest time between two ticks of a 1 ms timer, so about 1 on an idle loop. */
  gap: number;
  /** The most time between two ticks that the loop spent working rather than waiting for events. */
  busy: number;
}

/** Ends the current gap. What comes before and after it counts as two. */
export type Tick = () => void;

/** The window opens before `work` is called, and closes at the first tick after it has settled. */
export async function measureStall(work: (tick: Tick) => Promise<unknown>): Promise<Stall> {
  await collectGarbage();
  const stall = { gap: 0, busy: 0 };
  let last = performance.now();
  let lastIdle = performance.nodeTiming.idleTime;
  const tick = (): void => {
    const now = performance.now();
    const idle = performance.nodeTiming.idleTime;
    stall.gap = Math.max(stall.gap, now - last);
    stall.busy = Math.max(stall.busy, now - last - (idle - lastIdle));
    last = now;
    lastIdle = idle;
  };
  const timer = setInterval(tick, 1);
  try {
    await work(tick);
    await sleep(1);
    tick();
    return stall;
  } finally {
    clearInterval(timer);
  }
}
