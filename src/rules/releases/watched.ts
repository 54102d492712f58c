// What the bridge keeps of the objects that an Application's keeper depends on.
import type { KubeObject } from '../../api/kubernetes.ts';
import { LABEL } from '../../api/releases/names.ts';

export interface Part {
  namespace?: string;
  application: string;
  /** It differs when the keeper should look again. */
  cue: string;
}

function partOf({ metadata: { namespace, labels } }: KubeObject, cue: string): Part {
  return { namespace, application: labels?.[LABEL.app] ?? '', cue };
}

/** The status is the keeper's own. */
export function toHubPart(object: KubeObject): Part {
  const { uid, generation, annotations, deletionTimestamp } = object.metadata;
  return partOf(object, JSON.stringify([uid, generation, annotations, deletionTimestamp]));
}

export function toMemberPart(object: KubeObject): Part {
  return partOf(object, object.metadata.resourceVersion);
}
