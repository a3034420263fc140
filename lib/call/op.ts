// What an operation tells the driver. It never touches memory, rings or queues itself.
import type { Device } from '../device.js';
import type { RawOptions } from '../options.js';
import type { Preference, Traffic } from '../plan/placement.js';
import type { DeviceFacts } from '../plan/types.js';
import type { QuantizedType } from '../quantised/formats.js';
import type { Launch } from '../runtime/operations.js';
import type { Steps } from '../runtime/steps.js';
import type { Operand } from './operand.js';
import type { Operands } from './operands.js';
import type { Described } from './types.js';

/** What every plan has. The last two tie one to a kind of card. */
export interface AnyPlan {
  readonly route: string;
  readonly reason: string;
  readonly resident?: boolean;
  readonly cublasLt?: boolean;
}

export interface Op<Plan extends AnyPlan = AnyPlan> {
  readonly name: string;
  /** The number of its arguments before the options. */
  readonly arity: number;
  /** Its options that `explain` takes too. */
  readonly settings?: readonly string[];
  /** Its options that are operands. */
  readonly operandOptions?: readonly string[];
  /** Its functions take the option `n`, for a bare typed array of matrices. */
  readonly takesOrder?: boolean;
  /** It reports in `info`. So it has an Ex function, and its method is the Ex form. */
  readonly canReject?: boolean;
  /** Every other route is a GPU's. */
  readonly cpuRoutes?: readonly string[];
  /** Checks a call, and queues nothing. */
  check(take: Operands, args: readonly unknown[], options: RawOptions): Job<Plan>;

  /** The options of `explain` that describe all but the first operand. */
  readonly described?: readonly string[];
  /** The call that they describe. By default the first operand is all that it has. */
  standIns?(first: Operand, options: RawOptions): [args: unknown[], options?: RawOptions];
}

export interface Output extends Described {
  /** Its name in `out`, and among several results. */
  readonly key: string;
  /** It is blocks of this format, on the host. */
  readonly format?: QuantizedType;
  /** Only the Ex forms give it. The first such is `info`, which is 0 for each member that is sound. */
  readonly report?: boolean;
  /** This call leaves it all zeros. */
  readonly unwritten?: boolean;
  /** The input whose very memory it may be. */
  readonly mayBe?: Operand;
  /** It takes the place of any copy of that input. */
  readonly replacesCopy?: boolean;
  /** On the host it may overlap any input, at the price of a copy. */
  readonly mayOverlapOnHost?: boolean;
}

/** A checked call. Inputs and outputs are in the order of the ports in native/ops. */
export interface Job<Plan extends AnyPlan = AnyPlan> {
  readonly inputs: readonly (Operand | undefined)[];
  readonly outputs: readonly Output[];
  /**
   * The parts into which host data can be cut, for a stream or a list of devices. 0 says that there
   * is nothing to compute, and that every output is zeros.
   */
  readonly items: number;
  /** Where 'auto' should take host data. By default to the CPU, as for work that only reads it once. */
  prefer?(traffic: Traffic, cpu: DeviceFacts): Preference;
  plan(device: Device): Plan;
  /** For all the items. */
  launch(plan: Plan, device: Device): Launch;

  /** Even a lone result comes in an object under its key, and so does its `out`. */
  readonly keyed?: boolean;
  /** It runs on the CPU, whatever the switches say. */
  readonly cpuOnly?: boolean;
  /** The microseconds of a launch on a GPU however few its items, if that is more than usual. */
  latency?(plan: Plan): number;
  /**
   * For items whose bits depend on their neighbours: they are cut only at multiples of this, and
   * streamed only if they do not fit a device at once.
   */
  grain?(plan: Plan): number;
  /** Runs on the CPU, with the first input, before any host data is streamed. It may refuse it. */
  readonly screen?: Launch;
  /** The error for an `info` that is not 0 at the indices `failed`. */
  reject?(info: Int32Array, failed: number[]): Steps<Error>;
}
