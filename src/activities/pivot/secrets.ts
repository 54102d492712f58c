// Kubeconfigs in Secrets. Nothing of one but its server's address is ever returned to a workflow.
import type { Labels } from '../../api/kubernetes.ts';
import type { Place } from '../../api/pivot/coordination.ts';
import { KubeClient } from '../../kube/client.ts';
import { configFor } from '../../kube/config.ts';
import { Connection } from '../../kube/connection.ts';
import { NAMESPACES, SECRETS } from '../../kube/resources.ts';
import { decoded } from '../../kube/secret-data.ts';
import { type Access, accessIn } from '../../rules/pivot/kubeconfig.ts';
import { refusal } from '../failures.ts';
import type { Scope } from '../scope.ts';

export interface Kubeconfig {
  text: string;
  access: Access;
}

export function secretText({ namespace, name }: Place): string {
  return `secret/${namespace}/${name}`;
}

async function readSecret(kube: KubeClient, place: Place): Promise<Labels | undefined> {
  const secret = await kube.find(SECRETS, place);
  return secret && decoded(secret.data);
}

/** Undefined if there is no such Secret. A `problem` reads on from its name. */
export async function readKubeconfig(
  kube: KubeClient,
  place: Place,
): Promise<Kubeconfig | { problem: string } | undefined> {
  const data = await readSecret(kube, place);
  if (!data) return undefined;
  if (!data.value) return { problem: 'has no key "value"' };
  const access = accessIn(data.value);
  return 'problem' in access ? access : { text: data.value, access };
}

export function requireUsable(place: Place, found: Kubeconfig | { problem: string }): Kubeconfig {
  if ('problem' in found) throw refusal(`${secretText(place)} ${found.problem}.`);
  return found;
}

export function clientFor({ signal }: Pick<Scope, 'signal'>, access: Access): KubeClient {
  return new KubeClient(new Connection(configFor(access)), signal);
}

export async function identityOf(kube: KubeClient): Promise<string> {
  return (await kube.get(NAMESPACES, { name: 'kube-system' })).metadata.uid;
}
