// The rules of lib/'s imports. Imports of types alone are erased, and do not count.
module.exports = {
  forbidden: [
    {
      name: 'no-cycle',
      comment: 'Run-time imports go one way: see docs/architecture.md.',
      severity: 'error',
      from: {},
      to: { circular: true },
    },
    {
      name: 'resolvable',
      comment: 'An import that is not followed could hide a cycle.',
      severity: 'error',
      from: {},
      to: { couldNotResolve: true },
    },
  ],
  options: { doNotFollow: { path: 'node_modules' }, tsConfig: { fileName: 'tsconfig.dist.json' } },
};
