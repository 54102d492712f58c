import { apiVersionOf, type ObjectRef, refText } from '../../api/kinds.ts';
import { ROLLOUT_ANNOTATION } from '../../api/metadata.ts';
import type { QueuedNode } from '../../api/nodes/coordination.ts';
import type { ReplacementManifest } from '../../api/nodes/replacement.ts';

/** The NodeReplacement that a rollout makes for one of its nodes. */
export function replacementManifest(rollout: ObjectRef, node: QueuedNode): ReplacementManifest {
  return {
    apiVersion: apiVersionOf('NodeReplacement'),
    kind: 'NodeReplacement',
    metadata: { name: node.replacement, annotations: { [ROLLOUT_ANNOTATION]: refText(rollout) } },
    spec: { nodeName: node.name, nodeUID: node.uid, replacement: { priority: node.priority } },
  };
}
