// A stand-in for Cluster API's controllers. Like the real ones, it replaces a Machine that is missing.
import pLimit from 'p-limit';
import { CAPI } from '../../api/pivot/names.ts';
import { timestampOf } from '../../api/status.ts';
import { dig, type Foreign, hasAnnotation } from '../../rules/foreign.ts';
import { KUBERNETES_VERSION } from './blueprint.ts';
import type { Api, LabKind } from './kinds.ts';
import type { Manager } from './manager.ts';

/** On a Machine, `true`: it has no node. */
export const NOT_JOINED = 'lab.theseus.dev/not-joined';

const FINALIZER = 'machine.cluster.x-k8s.io';
const NODE_INFO = Object.fromEntries(
  'architecture bootID containerRuntimeVersion kernelVersion kubeProxyVersion machineID operatingSystem osImage systemUUID'
    .split(' ')
    .map((field) => [field, 'simulated']),
);

function clusterStatus(api: Api): object {
  const condition = (type: string): object => ({
    type,
    status: 'True',
    reason: 'Simulated',
    message: '',
    lastTransitionTime: timestampOf(Date.now()),
  });
  if (api === 'v1beta1')
    return {
      phase: 'Provisioned',
      infrastructureReady: true,
      controlPlaneReady: true,
      conditions: [condition('ControlPlaneInitialized')],
    };
  return {
    phase: 'Provisioned',
    initialization: { infrastructureProvisioned: true, controlPlaneInitialized: true },
    conditions: ['ControlPlaneInitialized', 'ControlPlaneAvailable'].map(condition),
  };
}

function machineStatus(machine: Foreign): { phase: string; nodeRef?: object | null; nodeInfo?: object } {
  if (hasAnnotation(machine, NOT_JOINED)) return { phase: 'Provisioning', nodeRef: null };
  const kubeletVersion = dig(machine, 'spec.version') ?? KUBERNETES_VERSION;
  return {
    phase: 'Running',
    nodeRef: { name: machine.metadata.name },
    nodeInfo: { ...NODE_INFO, kubeletVersion },
  };
}

export function clusterOf(manager: Manager, { kind, metadata }: Foreign): Foreign | undefined {
  const name = kind === 'Cluster' ? metadata.name : metadata.labels?.[CAPI.clusterName];
  return manager.cache('Cluster').get(name ?? '', metadata.namespace);
}

export function isPaused(cluster: Foreign | undefined): boolean {
  return dig(cluster, 'spec.paused') === true;
}

async function replaceMissing(manager: Manager, set: Foreign): Promise<void> {
  const { namespace, name, uid, labels } = set.metadata;
  const isShort = (machines: Foreign[]): boolean =>
    machines.filter(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid)).length <
    Number(dig(set, 'spec.replicas'));
  if (!isShort(manager.cache('Machine').all())) return;
  const cluster = await manager.find('Cluster', { namespace, name: labels?.[CAPI.clusterName] ?? '' });
  if (!cluster || isPaused(cluster) || !isShort(await manager.list('Machine', namespace))) return;
  manager.hurt(set, 'has replaced a missing Machine');
  const ownerReferences = [{ apiVersion: set.apiVersion, kind: set.kind, name, uid }];
  const metadata = { namespace, name: `${name}-${Date.now()}`, labels, ownerReferences };
  await manager.create('Machine', { metadata, spec: dig(set, 'spec.template.spec') });
}

export function runClusterApi(manager: Manager): void {
  const isLive = (object: Foreign): boolean => {
    const cluster = clusterOf(manager, object);
    return cluster !== undefined && !isPaused(cluster) && !hasAnnotation(object, CAPI.paused);
  };
  const live = (kind: LabKind): Foreign[] =>
    manager
      .cache(kind)
      .all()
      .filter((object) => isLive(object) && !object.metadata.deletionTimestamp);
  const setStatus = (object: Foreign, status: object): Promise<unknown> =>
    manager.update(object, { status }, 'status');

  for (const kind of ['Cluster', 'Machine'] as const)
    manager.observe(
      kind,
      (object) =>
        object.metadata.deletionTimestamp && isLive(object) && manager.hurt(object, 'has been torn down'),
    );

  manager.control(['Cluster', 'KubeadmControlPlane', 'MachineSet', 'Machine'], async () => {
    // The real one, too, puts its finalizer back before it looks for a pause.
    for (const machine of manager.cache('Machine').all()) {
      const { finalizers = [], deletionTimestamp } = machine.metadata;
      if (!deletionTimestamp && !finalizers.includes(FINALIZER))
        await manager.update(machine, { metadata: { finalizers: [...finalizers, FINALIZER] } });
    }
    for (const cluster of live('Cluster'))
      if (!cluster.status) await setStatus(cluster, clusterStatus(manager.api));
    for (const plane of live('KubeadmControlPlane')) {
      const version = dig(plane, 'spec.version');
      if (dig(plane, 'status.version') !== version) await setStatus(plane, { version });
    }
    for (const set of live('MachineSet')) await replaceMissing(manager, set);
    await pLimit(10).map(live('Machine'), async (machine) => {
      const status = machineStatus(machine);
      const isSame = ['phase', 'nodeInfo.kubeletVersion'].every((path) =>
        [undefined, dig(machine.status, path)].includes(dig(status, path)),
      );
      if (!isSame) await setStatus(machine, status);
    });
  });
}
