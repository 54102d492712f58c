// A baseline, and not clusterctl: the requests that its source makes for a move, one at a time, over one kept-alive
// connection to each cluster and with no rate limit. Usage: move-baseline.js SOURCE_KUBECONFIG TARGET_KUBECONFIG NAMESPACE
import { CLUSTERCTL, KIND } from '../dist/api/pivot/names.js';
import { KubeClient } from '../dist/kube/client.js';
import { Connection } from '../dist/kube/connection.js';
import { unless } from '../dist/kube/errors.js';
import { CRDS, NAMESPACES } from '../dist/kube/resources.js';
import { Graph } from '../dist/rules/pivot/graph.js';
import { kindFactsOf, kindsOf } from '../dist/rules/pivot/kinds.js';
import { byLevel, entriesOf } from '../dist/rules/pivot/move-plan.js';
import { select } from '../dist/rules/pivot/selection.js';

const [from, to, namespace] = process.argv.slice(2);
const [source, target] = [from, to].map((kubeconfig) => new KubeClient(new Connection({ kubeconfig })));

const kinds = kindsOf(await source.list(CRDS, { labelSelector: CLUSTERCTL.kind }, kindFactsOf));
const objects = [];
for (const facts of Object.values(kinds).filter(({ isMovable }) => isMovable)) {
  const apiVersion = [facts.group, facts.version].filter(Boolean).join('/');
  objects.push(
    ...(await source.list(facts, { namespace }, (object) => ({ ...object, apiVersion, kind: facts.kind }))),
  );
}
const graph = new Graph(kinds, objects);
const cluster = objects.find(({ kind }) => kind === 'Cluster');
const entries = entriesOf(graph, select(graph, cluster));
for (const kube of [source, target]) await kube.list(kinds[KIND.provider]);
for (const entry of entries.filter(({ kind }) => kind === KIND.cluster || kind === KIND.machine))
  await source.get(kinds[entry.kind], entry);

await source.patch(kinds[KIND.cluster], cluster.metadata, { spec: { paused: true } });
for (const entry of entries.filter(
  ({ uid }) => CLUSTERCTL.blockMove in (graph.byUID.get(uid).metadata.annotations ?? {}),
))
  while (CLUSTERCTL.blockMove in ((await source.get(kinds[entry.kind], entry)).metadata.annotations ?? {}));

await unless(target.create(NAMESPACES, {}, { metadata: { name: namespace } }), 409);
const uids = new Map();
for (const entry of byLevel(entries).flat()) {
  const { metadata, ...body } = await source.get(kinds[entry.kind], entry);
  const ownerReferences = metadata.ownerReferences?.map((owner) => ({ ...owner, uid: uids.get(owner.uid) }));
  const copy = { ...body, metadata: { ...metadata, ownerReferences, resourceVersion: undefined } };
  uids.set(entry.uid, (await target.create(kinds[entry.kind], { namespace }, copy)).metadata.uid);
  await target.patch(kinds[entry.kind], entry, { metadata: { managedFields: metadata.managedFields } });
}

for (const entry of byLevel(entries).reverse().flat()) {
  const resource = kinds[entry.kind];
  const { metadata } = await source.get(resource, entry);
  await source.patch(resource, entry, { metadata: { annotations: { [CLUSTERCTL.deleteForMove]: '' } } });
  await source.delete(resource, entry);
  if (metadata.finalizers) await source.patch(resource, entry, { metadata: { finalizers: [] } });
}
await target.patch(kinds[KIND.cluster], cluster.metadata, { spec: { paused: null } });
for (const kube of [source, target]) kube.connection.close();
