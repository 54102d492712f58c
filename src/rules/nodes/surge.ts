import { type Budget, budgetsOver, canNeverAllow } from './budget.ts';
import { type Pod, workloadOwners } from './pod.ts';

function neededOf({ minAvailable }: Budget, replicas: number): number {
  if (typeof minAvailable === 'string') return Math.ceil((parseInt(minAvailable) * replicas) / 100);
  return minAvailable ?? Infinity;
}

/**
 * The Deployment to add a replica to, where the pod's budget could otherwise never allow its eviction
 * and one more would do. None would help `maxUnavailable: 0` or `minAvailable: 100%`.
 */
export function surgeFor(pod: Pod, budgets: Budget[]): string | undefined {
  const [owner] = workloadOwners(pod);
  const [budget, another] = budgetsOver(pod, budgets);
  if (owner?.kind !== 'Deployment' || !budget || another || !canNeverAllow(budget)) return undefined;
  return neededOf(budget, budget.expected + 1) <= budget.expected ? owner.name : undefined;
}
