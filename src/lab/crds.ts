import { crdOf, JOB_KINDS } from '../api/crds.ts';
import type { KubeClient } from '../kube/client.ts';
import { unless } from '../kube/errors.ts';
import { Informer } from '../kube/informer.ts';
import { CRDS } from '../kube/resources.ts';
import { hasCondition, textAt } from '../rules/foreign.ts';

/** Resolves when the API server serves them all. */
export async function establish(kube: KubeClient, crds: object[]): Promise<void> {
  for (const crd of crds) await unless(kube.create(CRDS, {}, crd), 409);
  const established = new Informer(kube, { resource: CRDS, view: (crd) => hasCondition(crd, 'Established') });
  const areServed = (): boolean => crds.every((crd) => established.get(textAt(crd, 'metadata.name') ?? ''));
  await new Promise<void>((resolve) => established.subscribe(() => areServed() && resolve()));
  established.stop();
}

export function installCrds({ kube }: { kube: KubeClient }, job: string): Promise<void> {
  return establish(kube, (JOB_KINDS.get(job) ?? []).map(crdOf));
}
