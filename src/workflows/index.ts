export { TheseusReclaim } from './nodes/reclaim.ts';
export { NodeReplacement } from './nodes/replacement.ts';
export { NodeRollout } from './nodes/rollout.ts';
export * from './requests.ts';
