// What the bridge keeps of a ClusterMove or ClusterDef, and of the objects that a ClusterDef's phase follows.
import { type ObjectRef, type PivotKind, refOf } from '../../api/kinds.ts';
import type { PivotObject } from '../../api/manifest.ts';
import { ANNOTATION, CAPI, PIVOT_FINALIZER } from '../../api/pivot/names.ts';
import { isFinal } from '../../api/status.ts';
import type { StoredObject } from '../objects.ts';
import { workPhase } from '../status.ts';
import { dig, type Foreign } from './objects.ts';
import { isControlPlaneServing } from './readiness.ts';

export interface WatchedMover extends ObjectRef {
  uid: string;
  driver?: PivotObject['status']['driver'];
  /** A ClusterMove that has ended needs none. */
  needsKeeper: boolean;
  isBusy: boolean;
  /** It differs when its keeper should look again. The status that the keeper writes leaves it as it is. */
  cue: string;
}

export function toWatchedMover(kind: PivotKind, { metadata, status }: StoredObject): WatchedMover {
  const { uid, generation, annotations, deletionTimestamp, finalizers = [] } = metadata;
  const phase = workPhase({ kind, status: status ?? {} } as PivotObject);
  const isBusy = !isFinal(phase) || status?.observedGeneration !== generation;
  return {
    ...{ ...refOf({ kind, metadata }), uid, driver: status?.driver, isBusy },
    needsKeeper:
      kind === 'ClusterDef' || finalizers.includes(PIVOT_FINALIZER) || (isBusy && !deletionTimestamp),
    cue: JSON.stringify([uid, generation, annotations, deletionTimestamp, !status?.driver]),
  };
}

export interface Followed {
  /** The name of the ClusterDef that it may concern. */
  name?: string;
  cue: string;
}

const CUES = [
  ...[
    'spec.source',
    'spec.replicas',
    'status.sync.status',
    'status.sync.comparedTo',
    'status.operationState.phase',
  ],
  ...['status.phase', 'status.nodeInfo.kubeletVersion'],
];

/** For an Application, a Cluster or a Machine. */
export function toFollowed(object: Foreign): Followed {
  const { name, labels, annotations } = object.metadata;
  const errors = object.kind === 'Application' ? dig(object, 'status.conditions') : undefined;
  return {
    name:
      annotations?.[ANNOTATION.clusterDef]?.split('/')[1] ??
      (object.kind === 'Cluster' ? name : labels?.[CAPI.clusterName]),
    cue: JSON.stringify([CUES.map((path) => dig(object, path)), errors, isControlPlaneServing(object)]),
  };
}
