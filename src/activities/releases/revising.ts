// Makes Releases, gives them their clusters, and takes a template back.
import type { ObjectRef } from '../../api/kinds.ts';
import type { StoredApplication } from '../../api/releases/application.ts';
import type { Fault } from '../../api/releases/coordination.ts';
import { ANNOTATION, LABEL } from '../../api/releases/names.ts';
import { retryOnConflict, unless } from '../../kube/errors.ts';
import { chooseClusters } from '../../rules/releases/clusters.ts';
import {
  chosenBy,
  generationOf,
  type Held,
  isOf,
  isResolved,
  nameOf,
  releaseFor,
  resolvedAnnotations,
  revisionOf,
  totalOf,
} from '../../rules/releases/lineage.ts';
import { TARGET_KINDS, targetFor } from '../../rules/releases/targets.ts';
import { emitEvents } from '../events.ts';
import { resourceOf } from '../objects.ts';
import type { Scope } from '../scope.ts';
import { placementsOf } from './installing.ts';
import { ChartFault, orFault } from './repository.ts';
import { APPLICATIONS, readLineage, RELEASES } from './store.ts';

function tell(
  { kube }: Scope,
  application: StoredApplication,
  reason: string,
  message: string,
): Promise<void> {
  return emitEvents(kube, 'Application', application, [{ type: 'Normal', reason, message, key: message }]);
}

/** The version is pinned first, so a range that is applied twice makes one Release. */
async function pinned({ kube, releases }: Scope, application: StoredApplication): Promise<StoredApplication> {
  if (isResolved(application)) return application;
  const { metadata, spec } = application;
  const chart = await releases.charts.repositories.resolve(spec.template.chart);
  const annotations = resolvedAnnotations({ ...spec.template, chart }, spec.template.chart.version ?? '');
  return kube.patch(APPLICATIONS, metadata, {
    metadata: { resourceVersion: metadata.resourceVersion, annotations },
    spec: { template: { chart } },
  });
}

/** Makes the Release that the template asks for, unless it has one. Returns why it cannot. */
export function createRelease(scope: Scope, ref: ObjectRef): Promise<Fault | null> {
  const { kube } = scope;
  return retryOnConflict(async () => {
    const [stored, lineage] = await Promise.all([kube.get(APPLICATIONS, ref), readLineage(kube, ref)]);
    if (revisionOf(stored, lineage) !== 'create') return null;
    const application = await orFault(pinned(scope, stored));
    if ('reason' in application)
      return { reason: 'ChartVersionResolutionFailed', message: application.message };
    if (isOf(application.spec.template, lineage.newest)) return null;
    const release = releaseFor(application, application.spec.template, lineage);
    await kube.create(RELEASES, { namespace: ref.namespace }, release);
    await tell(scope, application, 'ReleaseCreated', `Created ${release.metadata.name}.`);
    return null;
  });
}

/** The newest Release was deleted, so the template becomes that of the one before. */
export function abortRelease(scope: Scope, ref: ObjectRef): Promise<void> {
  const { kube } = scope;
  return retryOnConflict(async () => {
    const [application, lineage] = await Promise.all([kube.get(APPLICATIONS, ref), readLineage(kube, ref)]);
    const { newest } = lineage;
    if (!newest || revisionOf(application, lineage) !== 'abort') return;
    const { metadata, spec } = application;
    const template = newest.release.spec.environment;
    const annotations = {
      ...metadata.annotations,
      ...resolvedAnnotations(template),
      [ANNOTATION.highestGeneration]: `${generationOf(newest)}`,
    };
    await kube.replace(APPLICATIONS, ref, {
      ...application,
      metadata: { ...metadata, annotations },
      spec: { ...spec, template },
    });
    await tell(
      scope,
      application,
      'Aborting',
      `Returning to ${nameOf(newest)}, at generation ${metadata.generation}.`,
    );
  });
}

/** Its clusters, once its chart has been found to follow the rules in each that can be asked. */
export async function placeRelease(
  scope: Scope,
  application: string,
  held: Held,
): Promise<{ clusters: string[]; replicas: number }> {
  const { release } = held;
  const registered = await scope.members.list(scope.signal);
  const clusters =
    chosenBy(held).length > 0
      ? chosenBy(held)
      : chooseClusters(application, release.spec.environment.clusterRequirements, registered);
  if ('reason' in clusters) throw new ChartFault(clusters.reason, clusters.message);
  const total = totalOf(held);
  if (total !== undefined) return { clusters, replicas: total };
  const prepared = await scope.releases.charts.prepare(release);
  for (const cluster of clusters) {
    await scope.members
      .reach(cluster, scope.signal)
      .then((kube) => placementsOf(scope, kube, release, prepared))
      .catch((error: unknown) => {
        // A cluster that is away is checked when it is installed.
        if (error instanceof ChartFault)
          throw new ChartFault('BrokenChartSpec', `In ${cluster}, ${error.message}`);
      });
  }
  return { clusters, replicas: prepared.replicas };
}

export async function scheduleRelease(
  scope: Scope,
  { ref, name }: { ref: ObjectRef; name: string },
): Promise<Fault | null> {
  const { kube } = scope;
  const held = (await readLineage(kube, ref)).all.find((each) => nameOf(each) === name);
  if (!held) return null;
  const placed = await orFault(placeRelease(scope, ref.name, held));
  if ('reason' in placed) return placed;
  const { release } = held;
  const { uid, namespace } = release.metadata;
  for (const kind of TARGET_KINDS.filter((each) => !held[each])) {
    if (await unless(kube.create(resourceOf(kind), { namespace }, targetFor(kind, release)), 409)) continue;
    return {
      reason: 'FailedAPICall',
      message: `Its ${kind} is being deleted, or lacks the label ${LABEL.app}.`,
    };
  }
  await kube.patch(
    RELEASES,
    { namespace, name, subresource: 'status' },
    { metadata: { uid }, status: { replicas: placed.replicas } },
  );
  if (chosenBy(held).length > 0) return null;
  await kube.patch(
    RELEASES,
    { namespace, name },
    { metadata: { uid, annotations: { [ANNOTATION.clusters]: placed.clusters.join() } } },
  );
  const message = `Chose ${placed.clusters.join(', ')}.`;
  await emitEvents(kube, 'Release', release, [
    { type: 'Normal', reason: 'ClustersSelected', message, key: message },
  ]);
  return null;
}
