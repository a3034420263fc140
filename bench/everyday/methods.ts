// The group `methods`: maps, reductions, transposes, distances and randn, of drawn shapes.
import type { Tensor } from 'batchlin';

import { countOf } from '../../test/support/elements.js';
import type { Float } from '../products/inputs.js';
import { spread, sumsOf } from '../products/reference.js';
import {
  type Distances,
  drawMethods,
  type Mapping,
  type Method,
  methodWork,
  type Reduction,
} from './method-shapes.js';
import { normalAt } from './normal-stream.js';
import { readCrossings, readElements, readLines, someLines } from './sample.js';
import type { Measuring, Suite } from './suite.js';
import { measureTrial, type Normal, normalOf, type Sampled, type Trial } from './trial.js';

const SAMPLES = 32;

const FUNCTIONS: Record<Mapping['op'], (x: number, y: number) => number> = {
  add: (x, y) => x + y,
  sub: (x, y) => x - y,
  mul: (x, y) => x * y,
  div: (x, y) => x / y,
  maximum: Math.max,
  where: (x, mask) => (mask === 0 ? 0 : x),
  exp: Math.exp,
  log: Math.log,
  sin: Math.sin,
};

/** The flat index in an operand of shape `from` that goes with `index` in `shape`. */
function broadcastIndex(index: number, shape: number[], from: readonly number[]): number {
  let [rest, found, step] = [index, 0, 1];
  for (let axis = 1; axis <= from.length; axis++) {
    const [size, own] = [shape[shape.length - axis], from[from.length - axis]];
    found += ((rest % size) % own) * step;
    [rest, step] = [Math.floor(rest / size), step * own];
  }
  return found;
}

function mapping({ op, shape, other = 0 }: Mapping, normal: Normal): Trial {
  const x = normal(shape, 1);
  const y = typeof other === 'number' ? other : normal(other, 2);
  if (op === 'log') x.exp({ out: x });
  if (typeof y !== 'number' && op === 'div') y.exp({ out: y });
  if (typeof y !== 'number' && op === 'where') y.maximum(0, { out: y });
  return {
    call(out) {
      if (op === 'exp' || op === 'log' || op === 'sin') return x[op]({ out });
      return op === 'where' ? (y as Tensor).where(x, 0, { out }) : x[op](y, { out });
    },
    async sample(result) {
      const at = spread(countOf(shape), SAMPLES);
      const [values, xs] = [await readElements(result, at), await readElements(x, at)];
      const ys =
        typeof y === 'number'
          ? at.map(() => y)
          : await readElements(
              y,
              at.map((index) => broadcastIndex(index, shape, y.shape)),
            );
      return values.map((value, i) => {
        const exact = FUNCTIONS[op](xs[i], ys[i]);
        return { value, exact, scale: Math.abs(exact) };
      });
    },
  };
}

function fold(op: Reduction['op'], line: Float64Array): Omit<Sampled, 'value'> {
  const most = line.reduce((a, b) => Math.max(a, b));
  if (op === 'max') return { exact: most, scale: 0 };
  if (op === 'argmax') return { exact: line.indexOf(most), scale: 0 };
  const terms = op === 'sum' ? line : line.map((x) => Math.exp(x - most));
  const { exact, magnitudes } = sumsOf(terms, new Float64Array(line.length).fill(1), 0);
  if (op === 'sum') return { exact, scale: magnitudes };
  return { exact: most + Math.log(exact), scale: 1 + Math.abs(most) + Math.log(exact) };
}

function reduction({ op, shape, axis }: Reduction, normal: Normal, { own }: Measuring): Trial {
  const x = normal(shape, 1);
  const [outer, inner] = [countOf(shape.slice(0, axis)), countOf(shape.slice(axis + 1))];
  return {
    call: (out) => x[op](axis, { out }),
    async sample(result) {
      const members = own(x.reshape([outer, shape[axis], inner]));
      const columns = someLines(inner, shape[axis]);
      const sampled: Sampled[] = [];
      for (const member of someLines(outer, shape[axis] * columns.length)) {
        const lines = await readLines(members, member, 'columns', columns);
        const values = await readElements(
          result,
          columns.map((j) => member * inner + j),
        );
        sampled.push(...lines.map((line, j) => ({ value: values[j], ...fold(op, line) })));
      }
      return sampled;
    },
  };
}

function distances({ shape, other }: Distances, normal: Normal): Trial {
  const x = normal(shape, 1);
  const y = other ? normal(other, 2) : x;
  const [[n, d], [m]] = [x.shape.slice(-2), y.shape.slice(-2)];
  return {
    terms: d,
    call: (out) => x.squaredDistances(y, { out }),
    async sample(result) {
      const member = countOf(shape.slice(0, -2)) - 1;
      const [is, js] = [someLines(n, d), someLines(m, d)];
      const [ps, qs] = [
        await readLines(x, member, 'rows', is),
        await readLines(y, member, 'rows', js),
      ];
      const values = await readCrossings(result, member, is, js);
      return ps.flatMap((p, i) =>
        qs.map((q, j) => {
          const difference = p.map((value, at) => value - q[at]);
          const { exact } = sumsOf(difference, difference, 0);
          return { value: values[i][j], exact, scale: exact };
        }),
      );
    },
  };
}

function transposition(shape: number[], normal: Normal): Trial {
  const x = normal(shape, 1);
  const [m, n] = shape.slice(-2);
  return {
    call: (out) => x.transpose({ out }),
    async sample(result) {
      const member = countOf(shape.slice(0, -2)) - 1;
      const [is, js] = [someLines(m, 1), someLines(n, 1)];
      const before = await readCrossings(x, member, is, js);
      const after = await readCrossings(result, member, js, is);
      return before.flatMap((row, i) =>
        row.map((exact, j) => ({ value: after[j][i], exact, scale: 0 })),
      );
    },
  };
}

function normals(shape: number[], dtype: Float, { device }: Measuring): Trial {
  const seed = 3;
  return {
    call: (out) => device.randn(shape, { dtype, seed, out }),
    async sample(result) {
      const at = spread(countOf(shape), SAMPLES);
      return (await readElements(result, at)).map((value, i) => {
        const exact = normalAt(at[i], seed);
        return { value, exact, scale: Math.max(1, Math.abs(exact)) };
      });
    },
  };
}

function trialOf(one: Method, measuring: Measuring): Trial {
  const normal = normalOf(one.dtype, measuring);
  if (one.op === 'randn') return normals(one.shape, one.dtype, measuring);
  if (one.op === 'transpose') return transposition(one.shape, normal);
  if (one.op === 'squaredDistances') return distances(one, normal);
  return 'axis' in one ? reduction(one, normal, measuring) : mapping(one, normal);
}

function label(one: Method): string {
  const start = `${one.op} ${one.shape.join('x')}`;
  if ('axis' in one) return `${start}, axis ${one.axis}`;
  if (!('other' in one) || one.other === undefined) return start;
  return `${start}, ${Array.isArray(one.other) ? one.other.join('x') : 'a number'}`;
}

export const methods: Suite<Method> = {
  caption:
    "in device time; errors in units of ε. PyTorch's squaredDistances is torch.cdist(x, y) ** 2",
  routed: false,
  dropsShort: false,
  cases: drawMethods,
  label,
  work: methodWork,
  measure: (one, measuring) => measureTrial(trialOf(one, measuring), one.dtype, measuring),
};
