// A surge and our record of it are one conditional patch, so it can be undone from the object alone.
import { refText } from '../../api/kinds.ts';
import type { KubeObject } from '../../api/kubernetes.ts';
import type { Driver, NodeRef } from '../../api/nodes/coordination.ts';
import type { KubeClient } from '../../kube/client.ts';
import { retryOnConflict, unless } from '../../kube/errors.ts';
import { AUTOSCALERS, DEPLOYMENTS, type Resource } from '../../kube/resources.ts';
import type { NodeTask } from './steps.ts';

/** Both a label, to find the object by, and the annotation that holds the `Surge`. */
const SURGE = 'theseus.dev/surge';

type Counts = Partial<Record<'replicas' | 'minReplicas' | 'maxReplicas', number>>;
type Scalable = KubeObject & { spec?: Counts };

interface Surge {
  rollout: string;
  nodeUID: string;
  was: Counts;
  set: Counts;
}

async function raise(
  kube: KubeClient,
  resource: Resource<Scalable>,
  object: Scalable,
  surge: Omit<Surge, 'was'>,
): Promise<void> {
  const { namespace, name, resourceVersion, labels } = object.metadata;
  if (labels?.[SURGE]) return;
  const was = Object.fromEntries(
    Object.keys(surge.set).map((field) => [field, object.spec?.[field as keyof Counts]]),
  );
  const metadata = {
    resourceVersion,
    labels: { [SURGE]: 'true' },
    annotations: { [SURGE]: JSON.stringify({ ...surge, was }) },
  };
  await kube.patch(resource, { namespace, name }, { metadata, spec: surge.set });
}

/** Adds one replica. An autoscaler would take it away again, so its floor is raised first. */
export function surgeDeployment(
  kube: KubeClient,
  { driver, node }: NodeTask,
  place: { namespace: string; name: string },
): Promise<void> {
  const by = { rollout: refText(driver.rollout), nodeUID: node.uid };
  return retryOnConflict(async () => {
    const deployment = await kube.find(DEPLOYMENTS, place);
    if (!deployment || deployment.metadata.labels?.[SURGE]) return;
    const replicas = (deployment.spec?.replicas ?? 1) + 1;
    for (const autoscaler of await kube.list(AUTOSCALERS, { namespace: place.namespace })) {
      const { scaleTargetRef: target, maxReplicas = 0 } = autoscaler.spec ?? {};
      if (target?.kind !== 'Deployment' || target.name !== place.name) continue;
      await raise(kube, AUTOSCALERS, autoscaler, {
        ...by,
        set: { minReplicas: replicas, maxReplicas: Math.max(maxReplicas, replicas) },
      });
    }
    await raise(kube, DEPLOYMENTS, deployment, { ...by, set: { replicas } });
  });
}

/** Undoes the rollout's surges, or those for one node. A count that someone has changed since stays theirs. */
export async function undoSurges(kube: KubeClient, driver: Driver, node?: NodeRef): Promise<void> {
  for (const resource of [AUTOSCALERS, DEPLOYMENTS] as Resource<Scalable>[]) {
    await retryOnConflict(async () => {
      // A worker that may not list them was refused `surgeWorkloads`, and has surged nothing.
      for (const { metadata, spec } of (await unless(kube.list(resource, { labelSelector: SURGE }), 403)) ??
        []) {
        const {
          rollout,
          nodeUID,
          was = {},
          set = {},
        } = JSON.parse(metadata.annotations?.[SURGE] ?? '{}') as Partial<Surge>;
        if (rollout !== refText(driver.rollout) || nodeUID !== (node?.uid ?? nodeUID)) continue;
        const isAsWeLeftIt = Object.entries(set).every(
          ([field, count]) => spec?.[field as keyof Counts] === count,
        );
        const unmarked = {
          resourceVersion: metadata.resourceVersion,
          labels: { [SURGE]: null },
          annotations: { [SURGE]: null },
        };
        await unless(
          kube.patch(resource, metadata, { metadata: unmarked, spec: isAsWeLeftIt ? was : {} }),
          404,
        );
      }
    });
  }
}
