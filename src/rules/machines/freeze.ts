// Gardener's guard against runaway creation. Ours cannot overshoot, so it reports what someone else has made.
import type { KubeObject } from '../../api/kubernetes.ts';
import { ANNOTATION, LABEL } from '../../api/machines/names.ts';
import { mergePatch } from '../patches.ts';
import { activeIn, type Group, sizeOf } from './groups.ts';

function asksToThaw({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[ANNOTATION.unfreeze] !== undefined;
}

/**
 * Only a set that has grown freezes: one that is shrinking has many machines for a good reason. A count
 * from before its last resize may lack machines that we made, so it shows no growth.
 */
export function isFrozen(group: Group, pool: KubeObject, threshold: number): boolean {
  const { set, members } = group;
  if (asksToThaw(set) || asksToThaw(pool)) return false;
  if (set.metadata.labels?.[LABEL.freeze] === 'True') return members.length >= threshold;
  const { observedGeneration, replicas = 0 } = set.status ?? {};
  if (observedGeneration !== set.metadata.generation) return false;
  const active = activeIn(group).length;
  return active >= threshold && active > Math.max(sizeOf(group), replicas);
}

export function freezePatch({ metadata }: KubeObject, frozen: boolean): object | undefined {
  const { labels = {}, annotations = {}, resourceVersion } = metadata;
  const state = (freeze?: string, unfreeze?: string): object => ({
    metadata: { labels: { [LABEL.freeze]: freeze }, annotations: { [ANNOTATION.unfreeze]: unfreeze } },
  });
  // Any other value is a person's own label.
  const given = labels[LABEL.freeze] === 'True' ? 'True' : undefined;
  return mergePatch(
    resourceVersion,
    state(given, annotations[ANNOTATION.unfreeze]),
    state(frozen ? 'True' : undefined),
  );
}
