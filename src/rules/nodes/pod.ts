import type { Labels, NodeSelectorTerm, RawPod } from '../../api/kubernetes.ts';
import { hasCondition } from '../foreign.ts';
import { managersOf } from './node.ts';

/** On a hook's Job and its pods: the UID of the node that it is for. */
export const HOOK_LABEL = 'theseus.dev/hook-for';

export interface PodRef {
  namespace: string;
  name: string;
  uid: string;
}

export interface Owner {
  apiVersion: string;
  kind: string;
  name: string;
}

export interface Pod extends PodRef {
  nodeName?: string;
  labels: Labels;
  phase: string;
  ready: boolean;
  terminating: boolean;
  mirror: boolean;
  doNotDisrupt: boolean;
  controller?: Owner;
  /** Whose replicas it counts among: see `workloadOwners`. */
  workload?: string;
  claims: string[];
  nodeSelector?: Labels;
  nodeAffinity?: NodeSelectorTerm[];
  /** Its controller's template sets `nodeName`, so every successor lands on the same node. */
  templateNamesNode: boolean;
  /** Why the scheduler cannot place it, or a container cannot start. */
  problem?: string;
}

export function isA(owner: Owner | undefined, group: string, kind: string): boolean {
  return owner?.kind === kind && owner.apiVersion.startsWith(`${group}/`);
}

/**
 * The objects that say how many replicas there should be, best first. A Deployment's pods count
 * together, so a new revision in mid-drain is not taken for a loss. Its ReplicaSets are named after
 * it and their hash, which spares a lookup.
 */
export function workloadOwners({ controller, labels }: Pick<Pod, 'controller' | 'labels'>): Owner[] {
  if (!controller || isA(controller, 'batch', 'Job')) return [];
  const suffix = `-${labels['pod-template-hash']}`;
  if (!isA(controller, 'apps', 'ReplicaSet') || !controller.name.endsWith(suffix)) return [controller];
  return [
    { apiVersion: 'apps/v1', kind: 'Deployment', name: controller.name.slice(0, -suffix.length) },
    controller,
  ];
}

function problemOf({
  conditions = [],
  containerStatuses = [],
}: NonNullable<RawPod['status']>): string | undefined {
  const unscheduled = conditions.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  return (
    unscheduled?.message ?? containerStatuses.find(({ state }) => state?.waiting)?.state?.waiting?.reason
  );
}

function claimsOf({ metadata, spec }: RawPod): string[] {
  return (spec?.volumes ?? []).flatMap(({ name, persistentVolumeClaim, ephemeral }) =>
    ephemeral ? [`${metadata.name}-${name}`] : (persistentVolumeClaim?.claimName ?? []),
  );
}

function placementOf({
  metadata,
  spec,
}: RawPod): Pick<Pod, 'nodeSelector' | 'nodeAffinity' | 'templateNamesNode'> {
  return {
    nodeSelector: spec?.nodeSelector,
    nodeAffinity:
      spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms,
    // The built-in controllers copy their template and choose no node, so this came from the template.
    templateNamesNode: managersOf(metadata, 'nodeName').includes('kube-controller-manager'),
  };
}

export function toPod(raw: RawPod): Pod {
  const { metadata, spec, status = {} } = raw;
  const { namespace = '', name, uid, labels = {}, annotations = {}, ownerReferences = [] } = metadata;
  const owner = ownerReferences.find((reference) => reference.controller);
  const controller = owner && { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name };
  const [workload] = workloadOwners({ controller, labels });
  return {
    namespace,
    name,
    uid,
    nodeName: spec?.nodeName,
    labels,
    phase: status.phase ?? 'Pending',
    ready: hasCondition({ status }, 'Ready'),
    terminating: metadata.deletionTimestamp !== undefined,
    mirror: 'kubernetes.io/config.mirror' in annotations,
    doNotDisrupt: (annotations['karpenter.sh/do-not-disrupt'] ?? 'false') !== 'false',
    controller,
    workload: workload && `${workload.kind.toLowerCase()}/${namespace}/${workload.name}`,
    claims: claimsOf(raw),
    problem: problemOf(status),
    ...placementOf(raw),
  };
}

export function isFinished(pod: Pod): boolean {
  return pod.phase === 'Succeeded' || pod.phase === 'Failed';
}

export function isLive(pod: Pod): boolean {
  return !pod.terminating && !isFinished(pod);
}

export function podRef({ namespace, name, uid }: PodRef): PodRef {
  return { namespace, name, uid };
}

export function podText({ namespace, name }: PodRef): string {
  return `pod/${namespace}/${name}`;
}
