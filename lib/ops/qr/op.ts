// qr: A = Q R by Householder reflections.
import { edited, planEdits, type Op, type Output } from '../../call/index.js';
import { DTYPE_CODES } from '../../dtype.js';
import { checkChoice } from '../../options.js';
import { preferForWork } from '../../plan/placement.js';
import { planQr, qrFlops, qrLatency, qrPlanArguments } from '../../plan/qr.js';
import { QR_CPU_ROUTES, QR_MODES, QR_ROUTES, type QrPlan } from '../../plan/qr-types.js';
import { checkShape } from '../../shape.js';
import { switches } from '../../switches.js';
import { checkMatrices } from '../spectra/shared.js';

export const QR: Op<QrPlan> = {
  name: 'qr',
  arity: 1,
  settings: ['mode', 'route'],
  takesOrder: true,
  cpuRoutes: QR_CPU_ROUTES,
  check(take, [input], options) {
    const a = take.matrices(input, 'a', options);
    const mode = checkChoice(options.mode, QR_MODES, 'mode') ?? 'reduced';
    const route = checkChoice(options.route, QR_ROUTES, 'route');
    const { members, batch, m, n, dtype } = checkMatrices(a);
    const inner = mode === 'complete' ? m : Math.min(m, n);
    const output = (key: string, ...sides: number[]): Output => {
      return { key, shape: checkShape([...members, ...sides], key), dtype };
    };
    // A planner's sizes are at least 1.
    const problem = { batch: batch || 1, m: m || 1, n: n || 1, dtype, mode, route, dense: true };
    const r = output('r', inner, n);
    return {
      inputs: [a],
      outputs: mode === 'r' ? [r] : [output('q', m, inner), r],
      keyed: true,
      // A matrix without columns still has a complete Q.
      items: inner > 0 ? batch : 0,
      prefer: (traffic, cpu) =>
        preferForWork(
          { batch, flops: qrFlops(problem), dtype, latency: qrLatency(problem) },
          traffic,
          cpu,
        ),
      plan: ({ facts }) =>
        edited(planQr({ ...problem, tensorCores: switches().tensorCores }, facts), planEdits.qr),
      launch: (plan) => [
        'qr',
        [batch, m, QR_MODES.indexOf(mode), n, DTYPE_CODES[dtype], qrPlanArguments(plan)],
      ],
      latency: () => qrLatency(problem),
    };
  },
};
