// What the planners share in obeying the switches.
import { invalid } from '../errors.js';
import type { Switches } from '../switches.js';
import type { DeviceFacts } from './types.js';

export type RouteSwitch = 'tensorCores' | 'cooperative' | 'cublasLt' | 'fusion';

/** The switches that each route of an operation needs. */
export type Needs<Route extends string> = Readonly<Partial<Record<Route, readonly RouteSwitch[]>>>;

export function isOff(name: RouteSwitch): string {
  return `the ${name} switch is off`;
}

/** Undefined if the switches allow the route. */
export function whyBarred<Route extends string>(
  route: Route,
  needs: Needs<Route>,
  switches: Switches,
): string | undefined {
  const name = needs[route]?.find((needed) => !switches[needed]);
  return name && isOff(name);
}

/** For the route option, which no other route may stand in for. */
export function requireAllowed<Route extends string>(
  route: Route | undefined,
  needs: Needs<Route>,
  switches: Switches,
): void {
  const why = route && whyBarred(route, needs, switches);
  if (!why) return;
  throw invalid('ERR_OPTION', 'route', 'one that the switches allow', `'${route}', and ${why}`);
}

/** The reason for the route that takes over from `route`. */
export function insteadOf(route: string, why: string): string {
  return `in place of '${route}', as ${why}`;
}

export function mayUseCublasLt(facts: DeviceFacts, switches: Switches): boolean {
  return facts.cublasLt && switches.cublasLt;
}

/** Ends the reason of a plan that would like cuBLASLt. Empty if it has it, or there is none. */
export function ownKernels(facts: DeviceFacts, switches: Switches): string {
  const why = facts.cublasLt && !switches.cublasLt ? isOff('cublasLt') : facts.cublasLtFault;
  return why && `; our own kernels run, as ${why}`;
}
