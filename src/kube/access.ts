import type { KubeClient } from './client.ts';
import { ACCESS_REVIEWS, type Resource, resourceText } from './resources.ts';

export interface Permission {
  resource: Resource<unknown>;
  subresource?: string;
  namespace?: string;
  verbs: string[];
}

/** Each of `needed` that the caller lacks, as `patch nodes`. */
export async function missingPermissions(kube: KubeClient, needed: Permission[]): Promise<string[]> {
  const allows = async (resourceAttributes: object): Promise<boolean> =>
    (await kube.create(ACCESS_REVIEWS, {}, { spec: { resourceAttributes } })).status?.allowed === true;
  if (await allows({ verb: '*', group: '*', resource: '*' })) return [];

  const reviews = needed.flatMap(({ resource, subresource, namespace, verbs }) =>
    verbs.map(async (verb) => {
      const allowed = await allows({
        verb,
        group: resource.group,
        resource: resource.plural,
        subresource,
        namespace,
      });
      return allowed
        ? []
        : [`${verb} ${resourceText(resource, subresource)}${namespace ? ` in ${namespace}` : ''}`];
    }),
  );
  const missing = (await Promise.all(reviews)).flat();
  // An API server that has just started denies everything until it has loaded RBAC; this throws then.
  if (missing.length > 0) await kube.getText('/readyz');
  return missing;
}
