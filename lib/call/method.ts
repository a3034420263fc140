// Drives an operation as a tensor's method, which queues its work and returns at once.
import { checkOptions } from '../options.js';
import { nativeCall, type Place } from '../runtime/operations.js';
import { runSync } from '../runtime/steps.js';
import type { Tensor } from '../tensor.js';
import type { Job, Op } from './op.js';
import { Operands } from './operands.js';
import { Results } from './results.js';
import { logRoute } from './route-log.js';

/** The places of a job's inputs; none if it has nothing to compute. */
export function locateInputs({ inputs, items }: Job): Place[] {
  const places: Place[] = [];
  if (items > 0) for (const input of inputs) places.push(input?.locate());
  return places;
}

/** Those that its method and its functions share. */
export function optionNamesOf({ settings = [], operandOptions = [] }: Op): string[] {
  return [...settings, ...operandOptions, 'out'];
}

/** Takes the tensor, the operation's other arguments, and its options. */
type Method = <Returned>(...args: [Tensor, ...unknown[]]) => Returned;

export function methodsOf<Key extends string>(ops: Record<Key, Op>): Record<Key, Method> {
  const entries = Object.entries<Op>(ops).map(([key, op]) => [key, methodOf(op)]);
  return Object.fromEntries(entries) as Record<Key, Method>;
}

function methodOf(op: Op): (...args: Parameters<Method>) => unknown {
  const name = `tensor.${op.name}${op.canReject ? 'Ex' : ''}`;
  const names = optionNamesOf(op);
  return (...args) => {
    const { device } = args[0];
    const options = checkOptions(args[op.arity], names, name);
    const job = op.check(new Operands(device), args, options);
    const results = new Results(job, true, options.out);
    results.check(device);
    const plan = job.plan(device);
    logRoute(op.name, { device, plan });
    try {
      const inputs = locateInputs(job);
      const outputs = results.reserve();
      if (job.items === 0) return results.collect();
      const call = nativeCall(job.launch(plan, device), outputs, inputs);
      if (inputs.some((place) => ArrayBuffer.isView(place))) {
        // Weights on the host: only a request keeps them alive. A failure stays with the results.
        const request = device.queue.request(call);
        if (request.failed) runSync(request.value());
      } else {
        device.queue.post(call);
      }
      return results.collect();
    } catch (error) {
      results.abandon();
      throw error;
    } finally {
      for (const input of job.inputs) input?.dropTemporary();
    }
  };
}
