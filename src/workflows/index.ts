export { Machine } from './machines/machine.ts';
export { MachineDeployment, MachineSet } from './machines/pool.ts';
export { TheseusReclaim } from './nodes/reclaim.ts';
export { NodeReplacement } from './nodes/replacement.ts';
export { NodeRollout } from './nodes/rollout.ts';
export { ClusterDef } from './pivot/cluster-def.ts';
export { ClusterMove } from './pivot/cluster-move.ts';
export { Application } from './releases/application.ts';
export * from './requests.ts';
