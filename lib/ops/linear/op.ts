// linear: a product with quantised weights, or with dense ones a matmul.
import { asUploaded, describedWeights, Operand, type Job, type Op } from '../../call/index.js';
import { sizeOf } from '../../dtype.js';
import { invalid } from '../../errors.js';
import type { RawOptions } from '../../options.js';
import type { LinearPlan } from '../../plan/linear.js';
import type { MatmulPlan } from '../../plan/matmul-types.js';
import { preferForLinear } from '../../plan/placement.js';
import { QUANTISED_ROWS } from '../../plan/shards.js';
import type { Factors } from '../matmul/layout.js';
import { describedGate, MATMUL_CPU_ROUTES, matmulJob, takeFused } from '../matmul/op.js';
import { checkDenseLinear, checkQuantisedProduct } from './product.js';
import { linearShape, NARROW_TYPES, planQuantisedProduct, quantisedArguments } from './product.js';
import { checkPromote, checkResident } from './weights-upload.js';

/** With quantised weights, and with dense ones. */
export const LINEAR_CPU_ROUTES = ['rows', ...MATMUL_CPU_ROUTES];

/** An item is a row of x. */
function quantisedJob(factors: Factors<Operand>, options: RawOptions): Job<LinearPlan> {
  const { a: x, b: weights, gate, residual } = factors;
  for (const input of [x, gate, residual]) input?.restrictTo(NARROW_TYPES);
  const product = checkQuantisedProduct(factors, options);
  const { shape, dtype, m } = product;
  weights.shared = true;
  return {
    inputs: [x, gate, weights, undefined, residual],
    outputs: [{ key: 'product', shape, dtype, mayBe: residual }],
    items: m,
    prefer: (_, cpu) => preferForLinear(product, sizeOf(dtype), cpu),
    plan: (device) => planQuantisedProduct(product, device),
    launch: (plan, device) => ['linear', quantisedArguments(product, plan, device)],
    grain: () => QUANTISED_ROWS,
  };
}

export const LINEAR: Op<LinearPlan | MatmulPlan> = {
  name: 'linear',
  arity: 2,
  settings: ['activation', 'route'],
  operandOptions: ['gate', 'residual'],
  cpuRoutes: LINEAR_CPU_ROUTES,
  described: ['weights', 'resident', 'promote', 'gate'],
  standIns(x, options) {
    const { resident, promote } = options;
    const weights = describedWeights(options.weights, 'weights');
    if (resident !== undefined || promote !== undefined) {
      const expected = '{ type, shape }, as resident or promote is given';
      if (!(weights instanceof Operand))
        throw invalid('ERR_OPTION', 'weights', expected, 'Weights');
      asUploaded(weights, checkResident(resident), checkPromote(promote));
    }
    return [[x, weights], { gate: describedGate(x, options) }];
  },
  check(take, [x, weights], options) {
    const [a, b] = [take.input(x, 'x'), take.weights(weights, 'weights')];
    const factors = { a, b, ...takeFused(take, options) };
    if (b.format) return quantisedJob(factors, options);
    linearShape(a.shape, b.shape);
    return matmulJob(factors, (same) => checkDenseLinear(factors, options, same));
  },
};
