import { MANAGED_BY } from '../api/metadata.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasStatus, unless } from '../kube/errors.ts';
import { CONFIG_MAPS, NAMESPACES } from '../kube/resources.ts';

/** Fixed, since every installation that serves a cluster has to find the same gate. */
export const SYSTEM_NAMESPACE = 'theseus-system';

/** Creates a ConfigMap in our namespace, and the namespace if that is missing. */
export async function createConfigMap(
  kube: KubeClient,
  name: string,
  data: object,
  labels = {},
): Promise<void> {
  const create = (): Promise<unknown> =>
    kube.create(
      CONFIG_MAPS,
      { namespace: SYSTEM_NAMESPACE },
      { metadata: { name, labels: { ...MANAGED_BY, ...labels } }, data },
    );
  try {
    await create();
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
    await unless(
      kube.create(NAMESPACES, {}, { metadata: { name: SYSTEM_NAMESPACE, labels: MANAGED_BY } }),
      409,
    );
    await create();
  }
}
