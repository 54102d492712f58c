// The cluster that the nodes of machines join. It is the hub, unless the worker is told otherwise.
import type { KubeClient } from '../../kube/client.ts';
import { NAMESPACES } from '../../kube/resources.ts';
import type { Scope } from '../scope.ts';
import type { Watches } from '../watches.ts';

export class Target {
  constructor(
    readonly kube: KubeClient,
    readonly watches: Watches,
    private uid?: string,
  ) {}

  /** Asked late, so that a worker starts while this cluster is away. */
  async identify(): Promise<string> {
    return (this.uid ??= (await this.kube.get(NAMESPACES, { name: 'kube-system' })).metadata.uid);
  }
}

/**
 * The scope for requests about nodes. A worker that looked for them in the wrong cluster would find
 * none, and take every machine for dead and drained, so it acts only in the one that is on record.
 */
export async function inNodeCluster(
  scope: Scope,
  expected?: string,
): Promise<Scope & { nodeCluster: string }> {
  const { target } = scope.machines;
  const nodeCluster = await target.identify();
  if (expected && expected !== nodeCluster) {
    throw new Error(
      `its nodes are in the cluster with the UID ${expected}, and this worker looks for them at ` +
        `${target.kube.connection.server} (UID ${nodeCluster}). Check --target-kubeconfig. If this worker is right, set status.nodeCluster to its UID`,
    );
  }
  return { ...scope, kube: target.kube.until(scope.signal), watches: target.watches, nodeCluster };
}
