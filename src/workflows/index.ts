export { Machine } from './machines/machine.ts';
export { MachineDeployment, MachineSet } from './machines/pool.ts';
export { TheseusReclaim } from './nodes/reclaim.ts';
export { NodeReplacement } from './nodes/replacement.ts';
export { NodeRollout } from './nodes/rollout.ts';
export * from './requests.ts';
