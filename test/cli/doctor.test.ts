// `batchlin doctor`, and the arguments of the command line.
import { existsSync } from 'node:fs';
import { afterEach, describe, expect, it, vi } from 'vitest';

import type { Report } from '../../lib/cli/doctor.js';
import { HELP } from '../../lib/cli/help.js';
import { judge, selfTest } from '../../lib/cli/self-test.js';
import { casesOf } from '../../lib/cli/self-test-cases.js';
import { BatchlinError, config, openDevice, type Device } from '../../lib/index.js';
import { LINEAR_ROUTES } from '../../lib/plan/linear.js';
import { LU_ROUTES } from '../../lib/plan/lu-types.js';
import { MATMUL_ROUTES } from '../../lib/plan/matmul-types.js';
import { PIVOTED_ROUTES } from '../../lib/plan/pivoted.js';
import { QR_ROUTES } from '../../lib/plan/qr-types.js';
import { SPD_ROUTES } from '../../lib/plan/solve-types.js';
import { CHOLESKY_ROUTES } from '../../lib/plan/types.js';
import * as runtime from '../../lib/runtime/addon.js';
import { batchlin } from '../support/cli.js';
import { describeDevices, describeGpu, hasGpu } from '../support/devices.js';
import { under } from '../support/switched.js';

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
  config();
});

describeDevices('the self-test', (id) => {
  it('passes on every route', async () => {
    const verdicts = await selfTest(await openDevice(id));
    expect(verdicts.length).toBeGreaterThan(20);
    expect(verdicts.filter(({ status }) => status !== 'passed')).toEqual([]);
  });
});

describeGpu('the self-test', () => {
  it('skips the routes that a switch forbids', async () => {
    const device = await openDevice('cuda');
    const mcta = casesOf(device).filter(({ route }) => route === 'mcta')[0];
    expect(await under({ cooperative: false }, () => judge(mcta))).toEqual({
      status: 'skipped',
      detail: 'the cooperative switch is off',
    });
  });
});

describe('doctor', () => {
  it('has a case for every route', () => {
    const cases = ['cpu', 'cuda'].flatMap((kind) =>
      casesOf({ kind, facts: { hopper: true } } as Device),
    );
    const routesOf = (op: RegExp): Set<string> =>
      new Set(cases.filter((test) => op.test(test.op)).map(({ route }) => route));
    expect(routesOf(/^cholesky$/)).toEqual(new Set(CHOLESKY_ROUTES));
    expect(routesOf(/^(choleskySolve|solveSpd)$/)).toEqual(new Set(SPD_ROUTES));
    expect(routesOf(/matmul/)).toEqual(new Set(MATMUL_ROUTES));
    expect(routesOf(/^lu$/)).toEqual(new Set(LU_ROUTES));
    expect(routesOf(/^qr$/)).toEqual(new Set(QR_ROUTES));
    expect(routesOf(/Pivoted/)).toEqual(new Set(PIVOTED_ROUTES));
    for (const op of [/eigh/, /svd/, /lstsq/]) expect(routesOf(op).size).toBeGreaterThan(4);
    expect(routesOf(/linear/)).toEqual(new Set(LINEAR_ROUTES));
  });

  it.each([[2.01], [NaN], []])('fails an answer of %s for 2', async (...values) => {
    const actual = { data: Float64Array.from(values), shape: [1] };
    const test = { op: 'op', route: 'route', dtype: 'float64', tolerance: 1e-3 } as const;
    expect(await judge({ ...test, run: async () => [actual, [[2]]] })).toMatchObject({
      status: 'failed',
    });
  });

  it('reports the binary, the devices, the switches and the self-test', async () => {
    vi.stubEnv('BATCHLIN_THREADS', '2');
    const { status, stdout, stderr } = await batchlin(['doctor']);
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    expect(existsSync(/^Binary +(.*\.node)$/m.exec(stdout)?.[1] ?? '')).toBe(true);
    expect(stdout).toContain('BATCHLIN_THREADS=2 (environment)');
    expect(stdout).toMatch(/cpu cholesky passed: interleaved/);
    expect(stdout).toMatch(
      hasGpu ? /cuBLASLt: [^]*cuda:0 cholesky passed: warp/ : /^No GPU +\S|Passed over: \S/m,
    );
  });

  it('says what is wrong where the addon cannot load, or a variable is bad', async () => {
    vi.stubEnv('BATCHLIN_THREADS', 'many');
    vi.spyOn(runtime, 'addon').mockImplementation(() => {
      throw new BatchlinError('ERR_ADDON', 'Cannot load the native addon');
    });
    const { status, stdout } = await batchlin(['doctor', '--json']);
    const report = JSON.parse(stdout) as Report;
    expect(status).toBe(1);
    expect(report).toMatchObject({
      ok: false,
      binary: null,
      node: process.versions.node,
      selfTests: [],
    });
    expect(report.problems).toEqual([
      expect.stringContaining('BATCHLIN_THREADS'),
      'Cannot load the native addon',
    ]);
  });
});

describe('the arguments', () => {
  it('give help and the version', async () => {
    expect(await batchlin(['solve', '--help'])).toEqual({ status: 0, stdout: HELP, stderr: '' });
    expect((await batchlin(['--version'])).stdout).toMatch(/^\d+\.\d+\.\d+\S*\n$/);
  });

  it.each([
    ['', 'a command'],
    ['factor a', "received 'factor'"],
    ['cholesky', 'to be IN, but received none'],
    ['solve a', "to be A B, but received 'a'"],
    ['cholesky a --lower', '--lower'],
    ['cholesky a --json', 'cholesky does not take --json'],
    ['cholesky a -o', 'argument missing'],
    ['cholesky a -o l.xlsx', "received '.xlsx'"],
    ['cholesky a --dtype int32', '--dtype'],
    ['cholesky a --precision half', '--precision'],
    ['cholesky a --device gpu', '--device'],
    ['cholesky a --chunk 0', '--chunk'],
    ['cholesky a --shard 0/4', 'I from 1 to N'],
    ['cholesky a --shard 5/4', 'I from 1 to N'],
  ])('refuse "%s"', async (line, message) => {
    const run = await batchlin(line.split(' ').filter(Boolean));
    expect(run).toEqual({ status: 2, stdout: '', stderr: expect.stringContaining(message) });
  });
});
