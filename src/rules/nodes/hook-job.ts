import type * as k8s from '@kubernetes/client-node';
import type { Stored, Wire } from '../../api/kubernetes.ts';
import type { NodeRef } from '../../api/nodes/coordination.ts';
import { HOOK_LABEL } from './pod.ts';

/** A Job that removed itself at once would take its result with it. */
const LEAST_TTL_SECONDS = 3600;
const DEFAULT_TTL_SECONDS = 48 * 3600;

interface JobOptions {
  name: string;
  node: NodeRef;
  onNode: boolean;
  /** It runs on a node that it may reboot. */
  mayReboot: boolean;
}

/** The Job that a hook makes from a CronJob's template. */
export function hookJob(
  template: Wire<k8s.V1JobTemplateSpec>,
  { name, node, onNode, mayReboot }: JobOptions,
): object {
  const { spec: job, metadata } = template;
  const pod = job?.template.spec;
  const labels = { [HOOK_LABEL]: node.uid };
  const withNodeName = (container: Wire<k8s.V1Container>): object => ({
    ...container,
    // First, so that other variables can refer to it.
    env: [
      { name: 'THESEUS_NODE_NAME', value: node.name },
      ...(container.env ?? []).filter((entry) => entry.name !== 'THESEUS_NODE_NAME'),
    ],
  });
  const spec = {
    ...pod,
    containers: pod?.containers.map(withNodeName),
    initContainers: pod?.initContainers?.map(withNodeName),
    ...(onNode && { nodeName: node.name, tolerations: [{ operator: 'Exists' }] }),
    ...(mayReboot && { restartPolicy: 'Never' }),
  };
  return {
    metadata: { name, labels: { ...metadata?.labels, ...labels }, annotations: metadata?.annotations },
    spec: {
      ...job,
      suspend: false,
      ttlSecondsAfterFinished: Math.max(
        LEAST_TTL_SECONDS,
        job?.ttlSecondsAfterFinished ?? DEFAULT_TTL_SECONDS,
      ),
      // Retrying the pod that the reboot killed would reboot the node again.
      ...(mayReboot && { backoffLimit: 0 }),
      template: {
        metadata: { ...job?.template.metadata, labels: { ...job?.template.metadata?.labels, ...labels } },
        spec,
      },
    },
  };
}

type JobState =
  { state: 'running' } | { state: 'complete' } | { state: 'failed'; message: string; at: number };

export function jobState({ status }: Stored<k8s.V1Job>): JobState {
  const condition = (type: string): Wire<k8s.V1JobCondition> | undefined =>
    status?.conditions?.find((entry) => entry.type === type && entry.status === 'True');
  const failed = condition('Failed');
  if (failed)
    return {
      state: 'failed',
      message: failed.message ?? failed.reason ?? '',
      at: Date.parse(failed.lastTransitionTime ?? ''),
    };
  return { state: condition('Complete') ? 'complete' : 'running' };
}
