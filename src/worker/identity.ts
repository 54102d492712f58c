// Which cluster and which Temporal installation a worker serves.
import { hostname } from 'node:os';
import { type Client, WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { messageOf, UsageError } from '../api/errors.ts';
import { type Hub, hubId, type Installation } from '../api/ids.ts';
import type { KubeClient } from '../kube/client.ts';
import { NAMESPACES } from '../kube/resources.ts';

export async function identifyHub(kube: KubeClient): Promise<Hub> {
  const { name, server } = kube.connection;
  try {
    const { metadata } = await kube.get(NAMESPACES, { name: 'kube-system' });
    return { uid: metadata.uid, name, server };
  } catch (error) {
    throw new Error(`Cannot identify the cluster ${name}: ${messageOf(error)}`, { cause: error });
  }
}

export async function identifyInstallation(
  temporal: Client,
  address: string,
  isLocal: boolean,
): Promise<Installation> {
  const { namespace } = temporal.options;
  const { namespaceInfo } = await temporal.workflowService
    .describeNamespace({ namespace })
    .catch((error: unknown) => {
      throw new UsageError(
        `Cannot use the Temporal namespace "${namespace}" at ${address}: ${messageOf(error)}`,
      );
    });
  const name = isLocal
    ? `theseus --local on ${hostname()}`
    : `Temporal at ${address} (namespace ${namespace})`;
  return { id: namespaceInfo?.id ?? name, name };
}

/** A task queue belongs to the first cluster that serves it, so that no work lands on the wrong one. */
export async function claimTaskQueue(temporal: Client, taskQueue: string, hub: Hub): Promise<void> {
  const workflowId = hubId(taskQueue);
  try {
    const staticSummary = 'Ties this task queue to one cluster. It stays open.';
    await temporal.workflow.start('TheseusHub', {
      workflowId,
      taskQueue,
      args: [hub],
      memo: { hub },
      staticSummary,
    });
    return;
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
  }
  const owner = (await temporal.workflow.getHandle(workflowId).describe()).memo?.hub as Hub | undefined;
  if (owner?.uid === hub.uid) return;
  throw new UsageError(
    `The task queue "${taskQueue}" belongs to the cluster ${owner?.name} (${owner?.server}, UID ${owner?.uid}), ` +
      `and this worker's is ${hub.name} (${hub.server}, UID ${hub.uid}). Give this cluster its own with --task-queue. ` +
      `If the other cluster is gone for good, terminate the workflow ${workflowId} and start again.`,
  );
}
