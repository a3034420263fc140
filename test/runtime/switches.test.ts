// Setting the switches, and what the planners make of them. Neither needs a GPU.
import { readFileSync } from 'node:fs';
import { afterEach, describe, expect, test, vi } from 'vitest';

import { config, configure, type Switches } from '../../lib/index.js';
import { planCholesky } from '../../lib/plan/cholesky.js';
import { planExperts } from '../../lib/plan/experts.js';
import { planLinear, type LinearProblem } from '../../lib/plan/linear.js';
import { planMatmul } from '../../lib/plan/matmul.js';
import type { MatmulProblem } from '../../lib/plan/matmul-types.js';
import { planSolve } from '../../lib/plan/solve.js';
import type { SolveProblem } from '../../lib/plan/solve-types.js';
import type { CholeskyProblem } from '../../lib/plan/types.js';
import { DEFAULT_SWITCHES, SWITCH_NAMES, SWITCHES, variablesOf } from '../../lib/switches.js';
import { expectRefusal } from '../support/arrays.js';
import { cards } from '../support/cards.js';

afterEach(() => {
  vi.unstubAllEnvs();
  configure(Object.fromEntries(SWITCH_NAMES.map((name) => [name, undefined])));
});

test('docs/switches.md lists the table', async () => {
  const rows = SWITCH_NAMES.map((name) => {
    const { kind, default: value, meaning } = SWITCHES[name];
    const shown = typeof value === 'string' ? `'${value}'` : String(value);
    const code = [name, variablesOf(name)[0], shown].map((text) => `\`${text}\``);
    return `| ${[...code, kind.expected, meaning].join(' | ')} |\n`;
  });
  const page = readFileSync(new URL('../../docs/switches.md', import.meta.url), 'utf8');
  const [table, heading] = /(^\| Switch .*\n.*\n)(?:\|.*\n)*/m.exec(page) ?? [];
  const wanted = page.replace(table as string, heading + rows.join(''));
  await expect(wanted).toMatchFileSnapshot('../../docs/switches.md');
});

describe('configure and the environment', () => {
  test('a value comes from the environment, or else configure, or else the table', () => {
    expect(config().fusion).toEqual({ value: true, source: 'default' });
    configure({ fusion: false });
    configure({ graphs: true });
    expect(config().fusion).toEqual({ value: false, source: 'configure' });
    vi.stubEnv('BATCHLIN_FUSION', '1');
    vi.stubEnv('BATCHLIN_GRAPHS', 'off');
    expect(config().fusion).toEqual({ value: true, source: 'environment' });
    expect(config().graphs).toEqual({ value: false, source: 'environment' });
    vi.stubEnv('BATCHLIN_FUSION', '');
    expect(config().fusion).toEqual({ value: false, source: 'configure' });
    configure({ fusion: undefined });
    expect(config().fusion).toEqual({ value: true, source: 'default' });
  });

  test.for([
    ['BATCHLIN_TENSOR_CORES', 'FALSE', 'tensorCores', false],
    ['BATCHLIN_TENSORCORES', '0', 'tensorCores', false],
    ['BATCHLIN_CUBLAS_LT', '0', 'cublasLt', false],
    ['BATCHLIN_CUBLASLT', '0', 'cublasLt', false],
    ['BATCHLIN_MEMORY_LIMIT', '3GiB', 'memoryLimit', 3 * 2 ** 30],
    ['BATCHLIN_MEMORY_LIMIT', '1000', 'memoryLimit', 1000],
    ['BATCHLIN_TIMEOUT_MS', '250', 'timeoutMs', 250],
    ['BATCHLIN_THREADS', 'auto', 'threads', 'auto'],
    ['BATCHLIN_DEVICE', 'cuda:1', 'device', 'cuda:1'],
  ] as const)('%s=%s', ([variable, text, name, value]) => {
    vi.stubEnv(variable, text);
    expect(config()[name]).toEqual({ value, source: 'environment' });
  });

  test.for([
    ['BATCHLIN_LOG', 'maybe'],
    ['BATCHLIN_MEMORYLIMIT', '2 gigs'],
    ['BATCHLIN_TIMEOUT_MS', '1e3'],
    ['BATCHLIN_DEVICE', 'gpu'],
  ])('%s=%s is refused by name', ([variable, text]) => {
    vi.stubEnv(variable, text);
    expectRefusal(config, 'ERR_OPTION', new RegExp(`${variable}.*'${text}'`));
    expectRefusal(() => configure({ fusion: false }), 'ERR_OPTION', new RegExp(variable));
    vi.unstubAllEnvs();
    expect(config().fusion.source).toBe('default');
  });

  test.for([
    ['tensorcores', false],
    ['log', 'true'],
    ['graphs', null],
    ['threads', 0],
    ['threads', 1.5],
    ['memoryLimit', -1],
    ['timeoutMs', NaN],
    ['timeoutMs', 2 ** 31],
    ['device', 'cuda:01'],
  ] as const)('configure refuses %s: %s, and changes nothing', ([name, value]) => {
    const before = config();
    expectRefusal(
      () => configure({ fusion: false, [name]: value }),
      'ERR_OPTION',
      new RegExp(name),
    );
    expect(config()).toEqual(before);
  });

  test.for([undefined, null, 'log'])('configure(%s) is refused', (value) => {
    expectRefusal(() => configure(value as never), 'ERR_OPTION', /an object/);
  });
});

describe.for(Object.entries(cards))('plans for %s', ([, card]) => {
  type Off = readonly (keyof Switches)[];
  const without = (off: Off): Switches => ({
    ...DEFAULT_SWITCHES,
    ...Object.fromEntries(off.map((name) => [name, false])),
  });
  const square = { batch: 1, n: 700, dtype: 'float32', upper: false, precision: 'full' } as const;
  const factor = (off: Off, change: Partial<CholeskyProblem> = {}) =>
    planCholesky({ ...square, ...change }, card, without(off));
  const system = { op: 'solveSpd', matrices: 1, sides: 1, k: 1, jittered: false } as const;
  const solve = (off: Off, change: Partial<SolveProblem>) =>
    planSolve({ ...square, ...system, ...change }, card, without(off));
  const cube = { ...square, m: 4096, n: 4096, k: 4096, gated: false };
  const multiply = (off: Off, change: Partial<MatmulProblem> = {}) =>
    planMatmul({ ...cube, ...change }, card, without(off));
  const layer = { m: 1, n: 4096, k: 4096, rowBytes: 2304, resident: true, promote: true };
  const project = (off: Off, change: Partial<LinearProblem> = {}) =>
    planLinear({ ...layer, ...change }, card, without(off));
  const mix = (off: Off, route?: 'gemv') =>
    planExperts({ tokens: 1, experts: 128, topK: 8, route }, card, without(off));
  const manyDoubles = { batch: 1000, n: 300, dtype: 'float64' } as const;
  const refinable = { n: 8192, dtype: 'float64', precision: 'float32' } as const;

  test.for([
    ['tensorCores', 'blocked', 'mcta', (off: Off) => factor(off, { n: 8192 })],
    ['tensorCores', 'block', 'warp', (off: Off) => factor(off, { n: 64 })],
    ['tensorCores', 'tiled', 'vector', (off: Off) => solve(off, { n: 4096, k: 4096 })],
    ['tensorCores', 'refined', 'vector', (off: Off) => solve(off, refinable)],
    ['tensorCores', 'tensor', 'plain', multiply],
    ['tensorCores', 'gemv', 'naive', project],
    ['tensorCores', 'tensor', 'naive', (off: Off) => project(off, { m: 512 })],
    ['cooperative', 'mcta', 'block', factor],
    [
      'cooperative',
      card.hopper ? 'blocked' : 'mcta',
      'block',
      (off: Off) => factor(off, manyDoubles),
    ],
    ['cooperative', 'mcta', 'blocked', (off: Off) => factor(off, { n: 2000 })],
    ['cooperative', 'gemv', 'tensor', project],
    ['tensorCores', 'gemv', 'naive', mix],
    ['cooperative', 'gemv', 'tensor', mix],
    ['fusion', 'fused', 'small', (off: Off) => solve(off, { n: 16 })],
  ] as const)('without %s, %s gives way to %s', ([name, usual, next, plan]) => {
    expect(plan([]).route).toBe(usual);
    expect(plan([]).reason).not.toContain('switch');
    expect(plan([name]).route).toBe(next);
    expect(plan([name]).reason).toContain(`the ${name} switch is off`);
  });

  test.for([
    ['tensorCores', (off: Off) => factor(off, { route: 'blocked' })],
    ['tensorCores', (off: Off) => solve(off, { route: 'tiled' })],
    ['tensorCores', (off: Off) => solve(off, { ...refinable, route: 'refined' })],
    ['tensorCores', (off: Off) => multiply(off, { route: 'tensor' })],
    ['tensorCores', (off: Off) => project(off, { route: 'gemv' })],
    ['cooperative', (off: Off) => project(off, { route: 'gemv' })],
    ['cooperative', (off: Off) => factor(off, { route: 'mcta' })],
    ['cooperative', (off: Off) => mix(off, 'gemv')],
    ['fusion', (off: Off) => solve(off, { n: 16, route: 'fused' })],
  ] as const)('a forced route that needs %s is refused (%#)', ([name, plan]) => {
    expectRefusal(() => plan([name]), 'ERR_OPTION', new RegExp(`the ${name} switch is off`));
  });

  test('no factorisation escapes tensorCores or cooperative', () => {
    for (const n of [20, 50, 100, 400, 9000, 30000]) {
      for (const dtype of ['float32', 'float64'] as const) {
        const problem = { n, dtype, precision: 'float8' } as const;
        const off = ['tensorCores', 'cooperative'] as const;
        for (const plan of [factor(off, problem), solve(off, problem).cholesky]) {
          expect(plan).toMatchObject({ precision: 'full', resident: false, cublasLt: false });
          expect(plan).toMatchObject({ tensorCores: false, route: n <= 64 ? 'warp' : 'block' });
        }
      }
    }
    const refined = solve(['cooperative'], { ...refinable, n: 100, route: 'refined' });
    expect(refined.cholesky).toMatchObject({ route: 'block', precision: 'float32' });
    expect(multiply(['tensorCores'], { dtype: 'float64' }).tensorCores).toBe(false);
  });

  test('without cublasLt, a plan is that of a card which lacks it', () => {
    const bare = { ...card, cublasLt: false };
    const large = { ...square, n: 30000, precision: 'float8' } as const;
    const [half, many] = [{ ...cube, precision: 'float16' } as const, { ...layer, m: 512 }];
    for (const [on, off, lacking] of [
      [factor([], large), factor(['cublasLt'], large), planCholesky(large, bare)],
      [multiply([], half), multiply(['cublasLt'], half), planMatmul(half, bare)],
      [project([], many), project(['cublasLt'], many), planLinear(many, bare)],
    ]) {
      expect(on.cublasLt).toBe(true);
      expect({ ...off, reason: '' }).toEqual({ ...lacking, reason: '' });
      expect(off.reason).toContain('the cublasLt switch is off');
    }
  });
});
