import type { Looked } from '../../api/messages.ts';
import type { NodeRef } from '../../api/nodes/coordination.ts';
import type { Wait } from '../../api/status.ts';
import type { KubeClient } from '../../kube/client.ts';
import { CLAIMS, VOLUMES } from '../../kube/resources.ts';
import { sameNode } from '../../rules/nodes/node.ts';
import { isFinished, type Pod } from '../../rules/nodes/pod.ts';
import type { BoundVolume } from '../../rules/nodes/pod-fate.ts';
import type { Scope } from '../scope.ts';
import { source, waitUntil } from '../waiting.ts';

/** Looks up each pod's volumes once: a scheduled pod's claims are bound for good. */
export function volumeReader(kube: KubeClient): (pod: Pod) => Promise<BoundVolume[]> {
  const known = new Map<string, BoundVolume[]>();
  const volumeOf = async (namespace: string, claim: string): Promise<BoundVolume[]> => {
    const name = (await kube.find(CLAIMS, { namespace, name: claim }))?.spec?.volumeName;
    if (!name) return [];
    const volume = await kube.find(VOLUMES, { name });
    return [{ name, nodeAffinity: volume?.spec?.nodeAffinity?.required?.nodeSelectorTerms }];
  };
  return async ({ uid, namespace, claims }) => {
    const volumes =
      known.get(uid) ?? (await Promise.all(claims.map((claim) => volumeOf(namespace, claim)))).flat();
    known.set(uid, volumes);
    return volumes;
  };
}

/** Waits for every attachment to go, but those of pods that stay on the node. */
export function awaitDetachment(scope: Scope, node: NodeRef): Promise<Looked<null>> {
  const { nodes, pods, attachments } = scope.watches;
  const volumesOf = volumeReader(scope.kube);
  const isHere = ({ nodeName }: { nodeName?: string }): boolean => nodeName === node.name;
  return waitUntil<null>(scope, {
    sources: [
      source(attachments, isHere),
      source(pods, isHere),
      source(nodes, ({ uid }) => uid === node.uid),
    ],
    look: async () => {
      const attached = attachments.by('node', node.name);
      if (attached.length === 0 || !sameNode(node, nodes.get(node.name))) return { done: null };
      const staying = pods.by('node', node.name).filter((pod) => !isFinished(pod) && !pod.terminating);
      const inUse = (await Promise.all(staying.map(volumesOf))).flat();
      const waits = attached
        .filter(({ volume }) => !inUse.some(({ name }) => name === volume))
        .map(({ name, volume = 'a volume' }): Wait => ({
          object: `volumeattachment/${name}`,
          reason: 'VolumeAttached',
          message: `still attaches ${volume} to ${node.name}`,
        }));
      return waits.length > 0 ? { waits } : { done: null };
    },
  });
}
