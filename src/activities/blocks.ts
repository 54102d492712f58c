import { GLOBAL_BLOCK_NAMESPACE } from '../api/blocks.ts';
import { KINDS } from '../api/kinds.ts';
import type { KubeObject } from '../api/kubernetes.ts';
import type { KubeClient } from '../kube/client.ts';
import { unless } from '../kube/errors.ts';
import type { Resource } from '../kube/resources.ts';
import type { Block } from '../rules/blocks.ts';

const { group, version, plural } = KINDS.RolloutBlock;
export const BLOCKS: Resource<Block & KubeObject> = { group, version, plural };

/**
 * A live read of the global blocks, and those of `namespace`. Blocks are only read, so they count
 * even where their CRD is Shipper's own.
 */
export async function readBlocks(kube: KubeClient, namespace = GLOBAL_BLOCK_NAMESPACE): Promise<Block[]> {
  const namespaces = [...new Set([GLOBAL_BLOCK_NAMESPACE, namespace])];
  const lists = await Promise.all(
    namespaces.map((each) => unless(kube.list(BLOCKS, { namespace: each }), 404)),
  );
  return lists.flatMap((blocks) => blocks ?? []);
}
