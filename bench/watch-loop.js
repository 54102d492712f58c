// The floor for a rollout: one node at a time, driven by watches, with the same wait for moved workloads and nothing durable.
import { EventEmitter, once } from 'node:events';
import { KubeClient } from '../dist/kube/client.js';
import { Connection } from '../dist/kube/connection.js';
import { unless } from '../dist/kube/errors.js';
import { Informer } from '../dist/kube/informer.js';
import { BUDGETS, NODES, PODS } from '../dist/kube/resources.js';
import { isServing } from '../dist/lab/fleet.js';

const appOf = (pod) => pod.metadata.labels.app;

/** Resolves with the loop, once its watches are running. */
export async function startWatchLoop(lab) {
  const kube = new KubeClient(new Connection({ kubeconfig: lab.cluster.kubeconfig }));
  const pods = lab.own(
    new Informer(kube, {
      resource: PODS,
      view: (pod) => pod,
      indexes: { node: (pod) => pod.spec.nodeName, app: appOf },
    }),
  );
  const budgets = lab.own(new Informer(kube, { resource: BUDGETS, view: (budget) => budget }));
  const changes = new EventEmitter().setMaxListeners(0);
  for (const informer of [pods, budgets]) informer.subscribe(() => changes.emit('change'));
  await Promise.all([pods.current(), budgets.current()]);
  const until = async (holds) => {
    while (!holds()) await once(changes, 'change');
  };

  async function evict({ metadata: { namespace, name } }) {
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name } };
    return unless(kube.create(PODS, { namespace, name, subresource: 'eviction' }, eviction), 429);
  }

  /** Each app has at most one budget, of its own name. */
  async function empty(app, own) {
    const budget = () => budgets.get(app, 'default');
    if (!budget()) return Promise.all(own.map(evict));
    for (const pod of own) {
      for (let isGone = false; !isGone;) {
        await until(() => budget().status.disruptionsAllowed > 0);
        const asked = budget();
        isGone = await evict(pod);
        await until(() => budget() !== asked);
      }
    }
  }

  return async (nodes) => {
    for (const name of nodes) {
      const present = pods.by('node', name);
      const serving = (app) => pods.by('app', app).filter(isServing).length;
      const before = [...new Set(present.map(appOf))].map((app) => [app, serving(app)]);
      await kube.patch(NODES, { name }, { spec: { unschedulable: true } });
      await Promise.all(
        before.map(([app]) =>
          empty(
            app,
            present.filter((pod) => appOf(pod) === app),
          ),
        ),
      );
      await until(
        () => pods.by('node', name).length === 0 && before.every(([app, count]) => serving(app) >= count),
      );
    }
    kube.connection.close();
  };
}
