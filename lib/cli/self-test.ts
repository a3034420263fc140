// Runs each route of a device on a small problem, and judges its answer.
import type { Device } from '../device.js';
import { BatchlinError } from '../errors.js';
import { casesOf } from './self-test-cases.js';
import type { Case } from './self-test-parts.js';
import { messageOf } from './streams.js';

export interface Verdict extends Pick<Case, 'op' | 'route' | 'dtype'> {
  readonly device: string;
  /** A route that a switch forbids is skipped. */
  readonly status: 'passed' | 'failed' | 'skipped';
  readonly detail: string;
}

export async function judge(test: Case): Promise<Pick<Verdict, 'status' | 'detail'>> {
  try {
    const [{ data }, rows] = await test.run();
    const expected = rows.flat();
    const largest = (values: number[]): number =>
      values.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
    const error = largest(expected.map((value, at) => data[at] - value)) / largest(expected);
    const detail = `relative error ${error.toExponential(1)}`;
    return { status: error <= test.tolerance ? 'passed' : 'failed', detail };
  } catch (error) {
    const barred = error instanceof BatchlinError && /the \w+ switch is off/.exec(error.message);
    return barred
      ? { status: 'skipped', detail: barred[0] }
      : { status: 'failed', detail: messageOf(error) };
  }
}

export async function selfTest(device: Device): Promise<Verdict[]> {
  const verdicts: Verdict[] = [];
  for (const test of casesOf(device)) {
    const { op, route, dtype } = test;
    verdicts.push({ device: device.id, op, route, dtype, ...(await judge(test)) });
  }
  return verdicts;
}
