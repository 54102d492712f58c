// What the bridge keeps of an object that has a keeper and no owner.
import { type KeptKind, type ObjectRef, refOf } from '../api/kinds.ts';
import type { KeptObject } from '../api/manifest.ts';
import { PIVOT_FINALIZER } from '../api/pivot/names.ts';
import { isFinal } from '../api/status.ts';
import type { StoredObject } from './objects.ts';
import { workPhase } from './status.ts';

export interface WatchedTop extends ObjectRef {
  uid: string;
  driver?: KeptObject['status']['driver'];
  /** A ClusterMove that has ended needs none. */
  needsKeeper: boolean;
  isBusy: boolean;
  /** It differs when its keeper should look again. The status that the keeper writes leaves it as it is. */
  cue: string;
}

export function toWatchedTop(kind: KeptKind, { metadata, status }: StoredObject): WatchedTop {
  const { uid, generation, annotations, deletionTimestamp, finalizers = [] } = metadata;
  const phase = workPhase({ kind, status: status ?? {} } as KeptObject);
  const isBusy = !isFinal(phase) || status?.observedGeneration !== generation;
  return {
    ...{ ...refOf({ kind, metadata }), uid, driver: status?.driver, isBusy },
    needsKeeper:
      kind !== 'ClusterMove' || finalizers.includes(PIVOT_FINALIZER) || (isBusy && !deletionTimestamp),
    cue: JSON.stringify([uid, generation, annotations, deletionTimestamp, !status?.driver]),
  };
}
