// The group `arrays`: take, concat, permute, softmax and cumsum, of drawn shapes.
import type { Tensor } from 'batchlin';

import { countOf } from '../../test/support/elements.js';
import { spread, sumsOf } from '../products/reference.js';
import { arrayWork, drawArrays, type ArrayCase } from './array-shapes.js';
import type { AlongLines, Concat, Permute, Take } from './array-shapes.js';
import { readElements, readLines, someLines } from './sample.js';
import type { Measuring, Suite } from './suite.js';
import { measureTrial, type Normal, normalOf, type Sampled, type Trial } from './trial.js';

const SAMPLES = 32;
/** Each running sum is judged from the whole line before it. */
const SAMPLES_OF_A_LINE = 3;
/** Of a longer line, the start alone is judged term by term. */
const MOST_TERMS = 2 ** 21;

function positionOf(index: number, shape: readonly number[]): number[] {
  return shape.map((size, axis) => Math.floor(index / countOf(shape.slice(axis + 1))) % size);
}

async function elementAt(x: Tensor, position: number[]): Promise<number> {
  const index = position.reduce((sum, at, axis) => sum * x.shape[axis] + at, 0);
  return (await readElements(x, [index]))[0];
}

/** For a result whose element at each position is a copy of sourceOf(position). */
function copies(sourceOf: (position: number[]) => Promise<number>): Trial['sample'] {
  return (result) =>
    Promise.all(
      spread(countOf(result.shape), SAMPLES).map(async (index) => {
        const position = positionOf(index, result.shape);
        return {
          value: await elementAt(result, position),
          exact: await sourceOf(position),
          scale: 0,
        };
      }),
    );
}

function taking({ shape, count }: Take, normal: Normal, { device, own }: Measuring): Trial {
  const x = normal(shape, 1);
  const uniform = own(device.rand([count], { seed: 2, dtype: 'float64' }));
  const indices = own(uniform.mul(shape[0], { out: uniform }).astype('int32'));
  return {
    call: (out) => x.take(indices, { out }),
    sample: copies(async ([i, j]) => elementAt(x, [await elementAt(indices, [i]), j])),
  };
}

function joining({ shape, axis, lengths }: Concat, normal: Normal, { device }: Measuring): Trial {
  const pieces = lengths.map((length, at) => normal(shape.with(axis, length), at + 1));
  return {
    call: (out) => device.concat(pieces, { axis, out }),
    sample: copies((position) => {
      let [piece, at] = [0, position[axis]];
      while (at >= lengths[piece]) at -= lengths[piece++];
      return elementAt(pieces[piece], position.with(axis, at));
    }),
  };
}

function permuting({ shape, axes }: Permute, normal: Normal): Trial {
  const x = normal(shape, 1);
  return {
    call: (out) => x.permute(axes, { out }),
    sample: copies((position) =>
      elementAt(
        x,
        shape.map((_, axis) => position[axes.indexOf(axis)]),
      ),
    ),
  };
}

function total(terms: Float64Array): Omit<Sampled, 'value'> {
  const { exact, squares } = sumsOf(terms, new Float64Array(terms.length).fill(1), 0);
  return { exact, scale: Math.abs(exact) + Math.sqrt(squares) };
}

function sampleLine(op: AlongLines['op'], line: Float64Array, result: Float64Array): Sampled[] {
  const places = spread(line.length, SAMPLES_OF_A_LINE);
  if (op === 'cumsum')
    return places.map((k) => ({ value: result[k], ...total(line.subarray(0, k + 1)) }));
  const weights = line.map(Math.exp);
  const sum = total(weights).exact;
  return places.map((k) => ({
    value: result[k],
    exact: weights[k] / sum,
    scale: weights[k] / sum,
  }));
}

function alongLines({ op, shape, axis }: AlongLines, normal: Normal, { own }: Measuring): Trial {
  const x = normal(shape, 1);
  const [outer, inner] = [countOf(shape.slice(0, axis)), countOf(shape.slice(axis + 1))];
  const length = Math.min(shape[axis], op === 'cumsum' ? MOST_TERMS : Infinity);
  const linesOf = (all: Tensor, member: number, columns: number[]): Promise<Float64Array[]> => {
    const slabs = own(all.reshape([outer, shape[axis], inner]));
    const slab = own(own(slabs.slice(member, member + 1)).reshape([-1, inner]));
    return readLines(own(slab.slice(0, length)), 0, 'columns', columns);
  };
  return {
    call: (out) => x[op](axis, { out }),
    async sample(result) {
      const columns = someLines(inner, length);
      const sampled: Sampled[] = [];
      for (const member of someLines(outer, length * columns.length)) {
        const [lines, results] = [
          await linesOf(x, member, columns),
          await linesOf(result, member, columns),
        ];
        sampled.push(...lines.flatMap((line, j) => sampleLine(op, line, results[j])));
      }
      if (length < shape[axis]) {
        // The end of a long vector is set against a reduction, which shares no kernel with cumsum.
        const exact = await own(own(x.astype('float64')).sum()).item();
        const scale = Math.abs(exact) + Math.sqrt(shape[axis]);
        sampled.push({ value: await elementAt(result, [shape[axis] - 1]), exact, scale });
      }
      return sampled;
    },
  };
}

function trialOf(one: ArrayCase, measuring: Measuring): Trial {
  const normal = normalOf(one.dtype, measuring);
  if (one.op === 'take') return taking(one, normal, measuring);
  if (one.op === 'concat') return joining(one, normal, measuring);
  return one.op === 'permute' ? permuting(one, normal) : alongLines(one, normal, measuring);
}

function label(one: ArrayCase): string {
  const start = `${one.op} ${one.shape.join('x')}`;
  if (one.op === 'take') return `${start}, ${one.count} rows`;
  if (one.op === 'permute') return `${start}, axes ${one.axes.join(' ')}`;
  return `${start}, axis ${one.axis}${one.op === 'concat' ? `, ${one.lengths.length} pieces` : ''}`;
}

export const arrays: Suite<ArrayCase> = {
  caption: "in device time; errors in units of ε. PyTorch's take is index_select",
  routed: false,
  dropsShort: false,
  cases: drawArrays,
  label,
  work: arrayWork,
  measure: (one, measuring) => measureTrial(trialOf(one, measuring), one.dtype, measuring),
};
