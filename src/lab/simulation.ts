// What a simulated kubelet does next. Annotations on nodes and pods steer it.
import { randomUUID } from 'node:crypto';
import { parseDuration } from '../api/duration.ts';
import type { KubeObject, RawNode, RawPod } from '../api/kubernetes.ts';
import { timestampOf } from '../api/status.ts';
import type { KubeClient } from '../kube/client.ts';
import { NODES, PODS } from '../kube/resources.ts';

export const SIMULATE = {
  /** On a pod, a duration or `never`: how long until it is Ready, and how long it takes to stop. */
  start: 'lab.theseus.dev/start',
  stop: 'lab.theseus.dev/stop',
  /** On a pod, `Succeeded` or `Failed`: it ends so, one start delay after it started. */
  exit: 'lab.theseus.dev/exit',
  /** On a node, `true`: its kubelet does nothing, and the node is not Ready. */
  down: 'lab.theseus.dev/down',
  /** On a pod, `true`: it reboots its node, which kills it. On a node: the bootID to reboot into. */
  reboot: 'lab.theseus.dev/reboot',
} as const;

export interface Delays {
  podStartMs: number;
  podStopMs: number;
}

export interface Move {
  name: string;
  afterMs: number;
  make: (kube: KubeClient) => Promise<unknown>;
}

function setting(object: KubeObject, key: keyof typeof SIMULATE): string | undefined {
  return object.metadata.annotations?.[SIMULATE[key]];
}

function readiness(object: RawNode | RawPod): string | undefined {
  return object.status?.conditions?.find(({ type }) => type === 'Ready')?.status;
}

export function nextNodeMove(node: RawNode, delays: Delays): Move | undefined {
  const booted = node.status?.nodeInfo?.bootID;
  const isRebooting = (setting(node, 'reboot') ?? booted) !== booted;
  const goesDown = isRebooting && readiness(node) === 'True';
  const status = setting(node, 'down') === 'true' || goesDown ? 'Unknown' : 'True';
  if (readiness(node) === status) return undefined;
  const { name, uid } = node.metadata;
  const capacity = node.status?.capacity ?? { cpu: '64', memory: '256Gi', pods: '250' };
  const make: Move['make'] = (kube) => {
    const now = timestampOf(Date.now());
    const ready = {
      type: 'Ready',
      status,
      reason: 'Simulated',
      lastHeartbeatTime: now,
      lastTransitionTime: now,
    };
    const nodeInfo = {
      bootID: (isRebooting && status === 'True' ? setting(node, 'reboot') : booted) || randomUUID(),
      kubeletVersion: 'simulated',
    };
    const patch = {
      metadata: { uid },
      status: { capacity, allocatable: capacity, conditions: [ready], nodeInfo },
    };
    return kube.patch(NODES, { name, subresource: 'status' }, patch);
  };
  return { name: status, afterMs: isRebooting && !goesDown ? 2 * delays.podStartMs : 0, make };
}

function becomes(pod: RawPod, phase: string, isReady: boolean, afterMs: number): Move {
  const { namespace, name, uid } = pod.metadata;
  const make: Move['make'] = (kube) => {
    const lastTransitionTime = timestampOf(Date.now());
    const conditions = [
      { type: 'PodScheduled', status: 'True', lastTransitionTime },
      { type: 'Ready', status: isReady ? 'True' : 'False', lastTransitionTime },
    ];
    // Only a pod with an address becomes an endpoint.
    const podIP = `10.${[0, 2, 4].map((at) => parseInt(uid.slice(at, at + 2), 16)).join('.')}`;
    const patch = { metadata: { uid }, status: { phase, conditions, podIP, podIPs: [{ ip: podIP }] } };
    return kube.patch(PODS, { namespace, name, subresource: 'status' }, patch);
  };
  return { name: `${phase}/${isReady}/${afterMs}`, afterMs, make };
}

function stops(pod: RawPod, delays: Delays): Move | undefined {
  const stop = setting(pod, 'stop') ?? '';
  if (stop === 'never') return undefined;
  const { namespace, name, uid } = pod.metadata;
  return {
    name: 'stop',
    afterMs: parseDuration(stop) ?? delays.podStopMs,
    make: (kube) => kube.delete(PODS, { namespace, name }, { gracePeriodSeconds: 0, preconditions: { uid } }),
  };
}

function reboots(pod: RawPod, node: RawNode, delays: Delays): Move {
  const { uid } = pod.metadata;
  if (node.status?.nodeInfo?.bootID === uid) return becomes(pod, 'Failed', false, 0);
  const patch = { metadata: { annotations: { [SIMULATE.reboot]: uid } } };
  return {
    name: 'reboot',
    afterMs: delays.podStartMs,
    make: (kube) => kube.patch(NODES, { name: node.metadata.name }, patch),
  };
}

export function nextPodMove(pod: RawPod, node: RawNode, delays: Delays): Move | undefined {
  if (readiness(node) !== 'True' || setting(node, 'down') === 'true') return undefined;
  if (pod.metadata.deletionTimestamp) return stops(pod, delays);
  const phase = pod.status?.phase;
  if (phase === 'Succeeded' || phase === 'Failed') return undefined;

  if (setting(pod, 'reboot') && phase === 'Running') return reboots(pod, node, delays);
  const start = setting(pod, 'start') ?? '';
  const startMs = parseDuration(start) ?? delays.podStartMs;
  if (start === 'never') return readiness(pod) === 'False' ? undefined : becomes(pod, 'Running', false, 0);
  if (readiness(pod) !== 'True') return becomes(pod, 'Running', true, startMs);
  const exit = setting(pod, 'exit');
  return exit ? becomes(pod, exit, false, startMs) : undefined;
}
