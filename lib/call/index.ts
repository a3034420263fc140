// All that the description of an operation uses of the driver.
export type { Job, Op, Output } from './op.js';
export { Operand } from './operand.js';
export { asUploaded, describedOther, describedWeights, type Operands } from './operands.js';
export { edited, planEdits } from './plan-edits.js';
export type { Described } from './types.js';
