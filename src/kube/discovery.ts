import type { KubeClient } from './client.ts';
import { unless } from './errors.ts';
import type { Resource } from './resources.ts';

export interface Served<T> extends Resource<T> {
  subresources: string[];
}

/** Where the API server serves a kind, or undefined if it does not. */
export async function discover<T>(
  kube: KubeClient,
  apiVersion: string,
  kind: string,
): Promise<Served<T> | undefined> {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  const path = [...(group ? ['apis', group] : ['api']), version].map(encodeURIComponent).join('/');
  const body = await unless(kube.getText(`/${path}`), 404);
  const { resources } = JSON.parse(body ?? '{}') as { resources?: { name: string; kind: string }[] };
  const plural = resources?.find((entry) => entry.kind === kind && !entry.name.includes('/'))?.name;
  if (!resources || !plural) return undefined;
  const subresources = resources
    .filter(({ name }) => name.startsWith(`${plural}/`))
    .map(({ name }) => name.slice(plural.length + 1));
  return { group, version, plural, subresources };
}
