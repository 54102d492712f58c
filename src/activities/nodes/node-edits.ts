import pLimit from 'p-limit';
import type { NodeRef } from '../../api/nodes/coordination.ts';
import type { KubeClient } from '../../kube/client.ts';
import { retryOnConflict, unless } from '../../kube/errors.ts';
import { NODES } from '../../kube/resources.ts';
import type { NodeEdit } from '../../rules/nodes/marks.ts';
import { type Node, sameNode, toNode } from '../../rules/nodes/node.ts';

export async function readNode(kube: KubeClient, ref: NodeRef): Promise<Node | undefined> {
  const raw = await kube.find(NODES, { name: ref.name });
  return sameNode(ref, raw && toNode(raw));
}

export function listNodes(kube: KubeClient): Promise<Node[]> {
  return kube.list(NODES, {}, toNode);
}

/** Returns the node as it is afterwards, or undefined if it has vanished. */
export async function patchNode(kube: KubeClient, node: Node, edit: NodeEdit): Promise<Node | undefined> {
  const patch = edit(node);
  if (!patch) return node;
  const patched = await unless(kube.patch(NODES, { name: node.name }, patch), 404);
  return patched && toNode(patched);
}

/** A `known` state saves the first read. If it is out of date, the write conflicts and the node is read. */
export function editNode(
  kube: KubeClient,
  ref: NodeRef,
  edit: NodeEdit,
  known?: Node,
): Promise<Node | undefined> {
  return retryOnConflict(async () => {
    const node = known ?? (await readNode(kube, ref));
    known = undefined;
    return node && patchNode(kube, node, edit);
  });
}

/** One node's failure does not stop the others, and no write is still under way when this ends. */
export async function editNodes(kube: KubeClient, nodes: Node[], edit: NodeEdit): Promise<void> {
  const limit = pLimit(8);
  const results = await Promise.allSettled(
    nodes.map((node) => limit(() => editNode(kube, node, edit, node))),
  );
  const failure = results.find((result) => result.status === 'rejected');
  if (failure) throw failure.reason;
}
