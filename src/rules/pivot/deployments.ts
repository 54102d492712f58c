// Deployments that a move stops for a while. Several moves can hold one, and the last starts it again.
import type { V1Deployment } from '@kubernetes/client-node';
import type { RawPod, Stored } from '../../api/kubernetes.ts';
import { matches } from '../../api/labels.ts';
import { ANNOTATION } from '../../api/pivot/names.ts';

export type Deployment = Stored<V1Deployment>;

interface Stop {
  replicas: number;
  by: string[];
  /** The UIDs of the pods that it had. */
  pods: string[];
}

export function stopOf({ metadata }: Deployment): Stop | undefined {
  return (JSON.parse(metadata.annotations?.[ANNOTATION.stopped] ?? 'null') as Stop | undefined) ?? undefined;
}

function patchOf(
  { metadata: { resourceVersion } }: Deployment,
  stop: Stop | undefined,
  replicas?: number,
): object {
  const annotations = { [ANNOTATION.stopped]: stop ? JSON.stringify(stop) : null };
  return { metadata: { resourceVersion, annotations }, spec: { replicas } };
}

function podsOf({ spec }: Deployment, pods: RawPod[]): RawPod[] {
  return pods.filter(({ metadata }) => spec && matches(spec.selector, metadata.labels ?? {}));
}

export function stopping(deployment: Deployment, id: string, pods: RawPod[]): object {
  const { replicas = deployment.spec?.replicas ?? 1, by = [] } = stopOf(deployment) ?? {};
  const uids = podsOf(deployment, pods).map(({ metadata }) => metadata.uid);
  return patchOf(deployment, { replicas, by: [...new Set([...by, id])], pods: uids }, 0);
}

/** Undefined unless this move holds it. A count that someone has set meanwhile stays. */
export function restarting(deployment: Deployment, id: string): object | undefined {
  const stop = stopOf(deployment);
  if (!stop?.by.includes(id)) return undefined;
  const by = stop.by.filter((each) => each !== id);
  if (by.length > 0) return patchOf(deployment, { ...stop, by });
  return patchOf(deployment, undefined, deployment.spec?.replicas === 0 ? stop.replicas : undefined);
}

/** An operator may scale it up again at once. For a restart, it is enough that the old pods have gone. */
export function podsToGo(deployment: Deployment, pods: RawPod[], isRestart: boolean): RawPod[] {
  const isRevived = isRestart && deployment.spec?.replicas !== 0;
  const old = stopOf(deployment)?.pods ?? [];
  return podsOf(deployment, pods).filter(({ metadata }) => !isRevived || old.includes(metadata.uid));
}

export function isAvailable({ metadata, spec, status = {} }: Deployment): boolean {
  const replicas = spec?.replicas ?? 1;
  return (
    replicas > 0 &&
    status.observedGeneration === metadata.generation &&
    status.updatedReplicas === replicas &&
    (status.availableReplicas ?? 0) >= replicas
  );
}
