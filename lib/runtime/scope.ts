// Scopes: the tensors that a synchronous function made, to be disposed when it ends.
import { types } from 'node:util';
import { invalid } from '../errors.js';
import { checkFunction, isPlain } from '../options.js';
import type { Tensor } from '../tensor.js';
import { isTensor } from '../tensor-checks.js';

export type Scope = Set<Tensor>;

let innermost: Scope | undefined;

/** Puts a tensor in the care of the innermost scope, if there is one. */
export function adopt(tensor: Tensor): void {
  tensor.owner = innermost?.add(tensor);
}

export function disown(tensor: Tensor): void {
  tensor.owner?.delete(tensor);
  tensor.owner = undefined;
}

/** Visits `value` if it is a tensor, and the tensors inside its arrays and plain objects. */
export function forEachTensor(value: unknown, visit: (tensor: Tensor) => void): void {
  if (isTensor(value)) return visit(value);
  if (typeof value !== 'object' || value === null) return;
  // A set's iterator sees what is added meanwhile, and each object once, so cycles are harmless.
  const found = new Set<object>([value]);
  for (const item of found) {
    if (isTensor(item)) visit(item);
    else if (Array.isArray(item) || isPlain(item)) {
      for (const part of Object.values(item) as unknown[]) {
        if (typeof part === 'object' && part !== null) found.add(part);
      }
    }
  }
}

function refuseAsync(received: string): never {
  const expected = 'synchronous, because a scope or a capture cannot follow it past an await';
  throw invalid('ERR_OPTION', 'fn', expected, received);
}

/** The new tensors that `fn` returns pass to `heir`, or else to the enclosing scope. */
export function runScope<T>(fn: () => T, heir = innermost): T {
  checkFunction(fn, 'fn');
  if (types.isAsyncFunction(fn)) refuseAsync('an async function');
  const outer = innermost;
  const scope: Scope = (innermost = new Set());
  try {
    const result = fn();
    innermost = outer;
    if (result instanceof Promise) {
      // The caller never gets this promise, so its failure would go unhandled.
      result.catch(() => {});
      refuseAsync('a function that returns a promise');
    }
    forEachTensor(result, (tensor) => {
      if (scope.delete(tensor)) tensor.owner = heir?.add(tensor);
    });
    return result;
  } finally {
    innermost = outer;
    for (const tensor of scope) tensor.dispose();
  }
}
