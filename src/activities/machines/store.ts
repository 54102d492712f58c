// Reading and changing one Machine.
import type { MachineTask } from '../../api/machines/coordination.ts';
import type { StoredMachine } from '../../api/machines/machine.ts';
import { LABEL } from '../../api/machines/names.ts';
import type { StoredSet } from '../../api/machines/pools.ts';
import { labelValue } from '../../api/fields.ts';
import type { KubeClient } from '../../kube/client.ts';
import { retryOnConflict, unless } from '../../kube/errors.ts';
import { NODES, type Resource } from '../../kube/resources.ts';
import { nodeNameOf, ownNode } from '../../rules/machines/machine.ts';
import { type Node, toNode } from '../../rules/nodes/node.ts';
import { resourceOf } from '../objects.ts';
import type { Instance } from './providers/provider.ts';

export const MACHINES = resourceOf('Machine') as Resource<StoredMachine>;
export const SETS = resourceOf('MachineSet') as Resource<StoredSet>;

export async function readMachine(
  kube: KubeClient,
  { namespace, name, uid }: Omit<MachineTask, 'nodeCluster'>,
): Promise<StoredMachine | undefined> {
  const machine = await kube.find(MACHINES, { namespace, name });
  return machine?.metadata.uid === uid ? machine : undefined;
}

/** A live read, in the cluster of the nodes. */
export async function readNodeOf(kube: KubeClient, machine: StoredMachine): Promise<Node | undefined> {
  const name = nodeNameOf(machine);
  const raw = name === undefined ? undefined : await kube.find(NODES, { name });
  return ownNode(machine, raw && toNode(raw));
}

/**
 * Patches the status, if `change` still wants to once it has seen the machine as it is. So a frozen
 * worker that wakes late cannot move a phase back. Returns the machine, or undefined if it is gone.
 */
export function noteOnMachine(
  kube: KubeClient,
  known: StoredMachine,
  change: (machine: StoredMachine) => object | false,
): Promise<StoredMachine | undefined> {
  const { namespace = '', name, uid } = known.metadata;
  let tries = 0;
  return retryOnConflict(async () => {
    const machine = tries++ === 0 ? known : await readMachine(kube, { namespace, name, uid });
    const status = machine && change(machine);
    if (!machine || !status) return machine;
    const metadata = { resourceVersion: machine.metadata.resourceVersion };
    return unless(
      kube.patch(MACHINES, { namespace, name, subresource: 'status' }, { metadata, status }),
      404,
    );
  });
}

/** Ties the Machine to its instance and its node. A node's name that is too long for a label is in the status alone. */
export async function recordInstance(
  kube: KubeClient,
  { metadata: { namespace, name, uid } }: StoredMachine,
  { providerID, nodeName }: Instance,
): Promise<StoredMachine | undefined> {
  const labels = labelValue.safeParse(nodeName).success ? { [LABEL.node]: nodeName } : undefined;
  return unless(
    kube.patch(MACHINES, { namespace, name }, { metadata: { uid, labels }, spec: { providerID } }),
    404,
  );
}
