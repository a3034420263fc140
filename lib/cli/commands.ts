// The commands that compute: the files, flags and matrices that each takes, and what it gives.

export interface Command {
  readonly operands: readonly string[];
  /** Beside those that all take. */
  readonly flags: readonly string[];
  readonly matrices: 'symmetric' | 'square' | 'any';
  /** The names of its results, if it has several. The first is the one that is printed. */
  readonly results?: readonly string[];
}

const TRIANGLE = ['upper', 'no-check-symmetric'];
const CHOLESKY = [...TRIANGLE, 'precision', 'jitter'];

export const COMMANDS = {
  cholesky: { operands: ['IN'], flags: CHOLESKY, matrices: 'symmetric' },
  solve: { operands: ['A', 'B'], flags: [...CHOLESKY, 'vector'], matrices: 'symmetric' },
  'solve --general': {
    operands: ['A', 'B'],
    flags: ['general', 'min-rcond', 'vector'],
    matrices: 'square',
  },
  logdet: { operands: ['IN'], flags: CHOLESKY, matrices: 'symmetric' },
  inv: { operands: ['IN'], flags: ['min-rcond'], matrices: 'square' },
  eigh: {
    operands: ['IN'],
    flags: [...TRIANGLE, 'result'],
    matrices: 'symmetric',
    results: ['values', 'vectors'],
  },
  svd: { operands: ['IN'], flags: ['full', 'result'], matrices: 'any', results: ['s', 'u', 'vt'] },
  lstsq: {
    operands: ['X', 'Y'],
    flags: ['intercept', 'ridge', 'rcond', 'vector', 'result'],
    matrices: 'any',
    results: ['solution', 'rank'],
  },
} satisfies Record<string, Command>;

export type CommandName = keyof typeof COMMANDS;

/** Closes the message for a matrix that is not symmetric, or not positive definite. */
export function generalAdvice(command: CommandName): string {
  return command === 'solve'
    ? 'With --general, solve takes any square matrix.'
    : 'inv, svd and solve --general take any square matrix.';
}
