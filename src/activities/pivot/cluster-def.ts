// One turn of a ClusterDef outside its pivot: keep its Argo CD objects, and see how its cluster stands.
import { setTimeout as delay } from 'node:timers/promises';
import { messageOf } from '../../api/errors.ts';
import { type ObjectRef, refText } from '../../api/kinds.ts';
import type { ClusterDefManifest } from '../../api/pivot/cluster-def.ts';
import type { Move, Place } from '../../api/pivot/coordination.ts';
import { ANNOTATION, CAPI } from '../../api/pivot/names.ts';
import type { Wait } from '../../api/status.ts';
import type { KubeClient } from '../../kube/client.ts';
import { discoverIn } from '../../kube/discovery.ts';
import { SECRETS } from '../../kube/resources.ts';
import { clusterSecretOf, type Names, namesOf } from '../../rules/pivot/argo.ts';
import { dig, type Foreign, groupOf, textAt } from '../../rules/pivot/objects.ts';
import { type ClusterSight, type Standing, standingOf } from '../../rules/pivot/phases.ts';
import { Trouble } from '../failures.ts';
import type { Scope } from '../scope.ts';
import { APPLICATIONS, deleteAlone } from './argo.ts';
import { ensure, RESOURCES, wantedFor } from './deploying.ts';
import { findJournal, listJournals, placeOf } from './journal.ts';
import { readProfile } from './profile.ts';
import { clientFor, identityOf, type Kubeconfig, readKubeconfig, secretText } from './secrets.ts';
import { keepKubeconfig, kubeconfigOf } from './site.ts';
import { clusterText } from './survey.ts';

/** Controls wait for a turn to end, so a cluster that does not answer may not hold one up for long. */
const PATIENCE_MS = 5000;

export interface Tended extends Standing {
  clusterNamespace: string;
  /** Something would have been written, but for a pause or a block. */
  isChangeDue: boolean;
}

type Objects = Pick<ClusterSight, 'cluster' | 'controlPlane' | 'deployments' | 'machines'>;

async function readCluster(kube: KubeClient, { namespace, name }: Place): Promise<Objects> {
  const resourceOf = await discoverIn<Foreign>(kube, 'cluster.x-k8s.io');
  const listOf = async (kind: string): Promise<Foreign[]> => {
    const resource = resourceOf(kind);
    return resource ? kube.list(resource, { namespace, labelSelector: `${CAPI.clusterName}=${name}` }) : [];
  };
  const clusters = resourceOf('Cluster');
  const cluster = clusters && (await kube.find(clusters, { namespace, name }));
  if (!cluster) return { deployments: [], machines: [] };
  const reference = dig(cluster, 'spec.controlPlaneRef');
  const group = textAt(reference, 'apiGroup') ?? groupOf(textAt(reference, 'apiVersion') ?? '');
  const planes = group
    ? (await discoverIn<Foreign>(kube, group))(textAt(reference, 'kind') ?? '')
    : undefined;
  const [controlPlane, deployments, machines] = await Promise.all([
    planes && kube.find(planes, { namespace, name: textAt(reference, 'name') }),
    listOf('MachineDeployment'),
    listOf('Machine'),
  ]);
  return { cluster, controlPlane, deployments, machines };
}

/** `unreachable` reads on from the cluster's name. */
async function visit<T>(
  scope: Scope,
  place: Place,
  use: (kube: KubeClient) => Promise<T>,
): Promise<{ kubeconfig?: Kubeconfig; seen?: T; unreachable?: string }> {
  const kubeconfig = await readKubeconfig(scope.kube, place);
  if (!kubeconfig || 'problem' in kubeconfig)
    return {
      unreachable: `cannot be reached: ${secretText(place)} ${kubeconfig?.problem ?? 'does not exist'}`,
    };
  const over = new AbortController();
  const kube = clientFor(over, kubeconfig.access);
  const tooLong = async (): Promise<never> => {
    await delay(PATIENCE_MS, undefined, { signal: over.signal });
    throw new Error(`${kubeconfig.access.server} does not answer`);
  };
  try {
    return { kubeconfig, seen: await Promise.race([use(kube), tooLong()]) };
  } catch (error) {
    return { kubeconfig, unreachable: `cannot be reached: ${messageOf(error)}` };
  } finally {
    over.abort();
    kube.connection.close();
  }
}

async function register(
  { kube }: Scope,
  { spec }: ClusterDefManifest,
  names: Names,
  { kubeconfig, mayWrite }: { kubeconfig?: Kubeconfig; mayWrite: boolean },
): Promise<boolean> {
  if (spec.createArgocdClusterSecret)
    return kubeconfig ? ensure(kube, clusterSecretOf(names, kubeconfig.access), mayWrite) : false;
  const place = { ...names.application, name: names.clusterSecret };
  if (mayWrite) await deleteAlone(kube, { resource: RESOURCES.Secret, place, owner: names.owner });
  return false;
}

/** The objects are in the target now, and so is the kubeconfig that Cluster API renews. */
async function followPivoted(
  scope: Scope,
  move: Move,
): Promise<{ sight: ClusterSight; kubeconfig?: Kubeconfig }> {
  const { seen, kubeconfig, unreachable } = await visit(scope, placeOf(move), async (kube) => ({
    objects: await readCluster(kube, { namespace: move.namespace, name: move.clusterName }),
    renewed: await readKubeconfig(kube, kubeconfigOf(move)),
  }));
  const { objects = { deployments: [], machines: [] }, renewed } = seen ?? {};
  const isRenewal = renewed && 'access' in renewed && renewed.access.server === kubeconfig?.access.server;
  if (isRenewal) await keepKubeconfig(scope.kube, move, renewed);
  return {
    sight: { name: clusterText(move), ...objects, unreachable },
    kubeconfig: isRenewal ? renewed : kubeconfig,
  };
}

export async function tendClusterDef(
  scope: Scope,
  { manifest, mayWrite, pivoted }: { manifest: ClusterDefManifest; mayWrite: boolean; pivoted?: Move },
): Promise<Tended> {
  const { kube } = scope;
  const profile = await readProfile(kube);
  const names = namesOf(manifest, profile);
  const { clusterNamespace } = names;
  if (pivoted) {
    const { sight, kubeconfig } = await followPivoted(scope, pivoted);
    const isChangeDue = await register(scope, manifest, names, { kubeconfig, mayWrite });
    return {
      ...standingOf(sight),
      ...(sight.unreachable && { phase: undefined }),
      clusterNamespace,
      isChangeDue,
    };
  }

  const cluster = { namespace: clusterNamespace, clusterName: manifest.metadata.name };
  const stopped = (waits: Wait[], failure?: string): Tended => ({
    waits,
    failure,
    clusterNamespace,
    isChangeDue: false,
  });
  const [journal, before] = await Promise.all([
    findJournal(kube, cluster),
    kube.find(APPLICATIONS, names.application),
  ]);
  // Argo CD would create the cluster here a second time.
  if (journal && (journal.course.ending?.phase ?? 'Completed') === 'Completed')
    return stopped(
      [],
      `${refText(journal.course.move.mover)} has taken ${clusterText(cluster)} away, so nothing is deployed. To deploy another of that name, delete the ConfigMap ${placeOf(cluster).namespace}/${journal.name}.`,
    );
  const deployedTo = textAt(before, 'spec.destination.namespace') ?? clusterNamespace;
  if (deployedTo !== clusterNamespace)
    return stopped(
      [],
      `Its Application deploys to the namespace ${deployedTo}, and would deploy a second cluster to ${clusterNamespace}. Change multiTenant, or the profile, back.`,
    );

  const { wanted, missing: obstacles } = await wantedFor(kube, manifest, names, profile);
  const [objects, { kubeconfig, unreachable }] = await Promise.all([
    readCluster(kube, { namespace: clusterNamespace, name: cluster.clusterName }),
    visit(scope, { namespace: clusterNamespace, name: `${cluster.clusterName}-kubeconfig` }, identityOf),
  ]);
  let isChangeDue = false;
  try {
    for (const object of wanted) isChangeDue = (await ensure(kube, object, mayWrite)) || isChangeDue;
    isChangeDue = (await register(scope, manifest, names, { kubeconfig, mayWrite })) || isChangeDue;
  } catch (error) {
    if (!(error instanceof Trouble)) throw error;
    obstacles.push(error.wait);
  }
  const application = await kube.find(APPLICATIONS, names.application);
  const isOurs = application?.metadata.annotations?.[ANNOTATION.clusterDef] === names.owner;
  const standing = isOurs
    ? standingOf({
        name: clusterText(cluster),
        application,
        ...objects,
        unreachable: objects.cluster && unreachable,
      })
    : { waits: [] };
  return {
    ...standing,
    waits: [...obstacles, ...standing.waits],
    clusterNamespace,
    isChangeDue: isChangeDue && !mayWrite,
  };
}

/** The cluster stays, with its namespace and all in it. So does the journal of a pivot, lest it be deployed again. */
export async function retireClusterDef({ kube }: Scope, ref: ObjectRef): Promise<void> {
  const { owner, application, repositorySecret, clusterSecret } = namesOf(
    { kind: 'ClusterDef', metadata: ref },
    await readProfile(kube),
  );
  const made = [
    [RESOURCES.Application, application.name],
    [RESOURCES.Secret, repositorySecret],
    [RESOURCES.Secret, clusterSecret],
    [RESOURCES.AppProject, application.name],
  ] as const;
  for (const [resource, name] of made)
    await deleteAlone(kube, { resource, place: { ...application, name }, owner });
  for (const { course } of await listJournals(kube, ref)) await kube.delete(SECRETS, placeOf(course.move));
}
