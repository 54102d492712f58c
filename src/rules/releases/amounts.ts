// Shipper's arithmetic. Its order of operations is kept, since floating point makes that matter.
import { sum } from '../numbers.ts';

export function replicasAt(total: number, percent: number): number {
  return Math.ceil((total * percent) / 100);
}

export function percentAt(total: number, replicas: number): number {
  return total === 0 ? 0 : Math.ceil((replicas / total) * 100);
}

export interface Share {
  pods: number;
  weight: number;
}

function sumOf(shares: Share[], field: keyof Share): number {
  return sum(shares.map((share) => share[field]));
}

/** How many of a Release's pods get traffic, among `all` the application's in that cluster. */
export function servingPods({ pods, weight }: Share, all: Share[]): number {
  const weights = sumOf(all, 'weight');
  return weights === 0 ? 0 : Math.min(pods, replicasAt(sumOf(all, 'pods'), (weight / weights) * 100));
}

export function achievedTraffic(serving: number, all: Share[]): number {
  const pods = sumOf(all, 'pods');
  return pods === 0 ? 0 : Math.round((serving / pods) * sumOf(all, 'weight'));
}
