import { bindingsDemo } from './bindings.ts';
import type { Demo } from './demo.ts';
import { machinesDemo } from './machines.ts';
import { nodesDemo } from './nodes.ts';
import { pivotDemo } from './pivot.ts';
import { releasesDemo } from './releases.ts';

export { POOL_EXAMPLE, seedExampleClasses } from './machines.ts';
export { EXAMPLE, seedExampleFleet } from './nodes.ts';

export const DEMOS = new Map<string, Demo>([
  ['nodes', nodesDemo],
  ['machines', machinesDemo],
  ['pivot', pivotDemo],
  ['releases', releasesDemo],
  ['bindings', bindingsDemo],
]);
