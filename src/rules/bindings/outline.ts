import type { Binding } from '../../api/bindings/binding.ts';
import type { Policy } from '../../api/bindings/policy.ts';
import { clusterRows } from '../cluster-rows.ts';
import type { Outline } from '../outline.ts';
import { counted } from '../text.ts';

export function bindingOutline({ status: { clusters = [] } }: Binding): Outline {
  const healthy = clusters.filter((cluster) => cluster.healthy).length;
  return {
    progress: `${healthy} of ${counted(clusters.length, 'cluster')} healthy`,
    ...clusterRows(clusters, 'Copy'),
  };
}

export function policyOutline({ status: { bindingsCount = 0, healthyCount = 0 } }: Policy): Outline {
  return {
    progress: `${healthyCount} of ${counted(bindingsCount, 'binding')} healthy`,
    working: [],
    failed: [],
    table: () => [],
  };
}
