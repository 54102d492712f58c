import { resourceOf } from '../../src/activities/objects.ts';
import { MEMBERS_NAMESPACE } from '../../src/api/members.ts';
import { SECRETS } from '../../src/kube/resources.ts';
import { remake } from './chaos.ts';
import { startProxy } from './proxy.ts';

/** A proxy for the hub, and then one for each member, which its Cluster is pointed at. */
export function frontMembers({ lab, kube, members }) {
  const front = async ({ name, cluster }) => {
    const proxy = lab.own(await startProxy(lab, cluster, { secure: true }));
    await kube.patch(resourceOf('Cluster'), { name }, { spec: { apiMaster: proxy.url } });
    return proxy;
  };
  return Promise.all([startProxy(lab).then((proxy) => lab.own(proxy)), ...members.map(front)]);
}

export function remakeCredentials({ kube, members: [{ name }] }) {
  return remake(kube, SECRETS, { namespace: MEMBERS_NAMESPACE, name });
}
