// A stand-in for Argo CD with Kanod's plugin. It reads no Git, and renders a cluster from the configuration alone.
import { canonical } from '../../rules/comparing.ts';
import { dig, type Foreign, listAt, textAt } from '../../rules/foreign.ts';
import { replacing } from '../../rules/patches.ts';
import { createCluster } from './blueprint.ts';
import type { Manager } from './manager.ts';

export const CASCADE = 'resources-finalizer.argocd.argoproj.io';

function parameterOf(application: Foreign, name: string): unknown {
  return listAt(application, 'spec.source.plugin.parameters').find((each) => textAt(each, 'name') === name);
}

/** Like the real one, it deletes the cluster with a cascading Application, and creates one again that has gone. */
export function runArgoCd(manager: Manager, kubeconfig: () => string): void {
  const deployed = new Set<string>();
  const sync = async (application: Foreign): Promise<unknown> => {
    const [name = '', namespace = ''] = ['clusterName', 'clusterNamespace'].map((each) =>
      textAt(parameterOf(application, each), 'string'),
    );
    const setting = (key: string): string | undefined =>
      textAt(parameterOf(application, 'configuration'), `map.${key}`);
    const { finalizers = [], deletionTimestamp } = application.metadata;
    if (deletionTimestamp) {
      if (!finalizers.includes(CASCADE)) return;
      manager.hurt(application, 'is deleted with cascade, and takes its cluster along');
      await manager.delete('Cluster', { namespace, name });
      return manager.update(application, { metadata: { finalizers: null } });
    }
    const [source, error] = [dig(application, 'spec.source'), setting('error')];
    if (
      !error &&
      !(await manager.find('Cluster', { namespace, name })) &&
      (await manager.find('Application', application.metadata))
    ) {
      if (deployed.has(`${namespace}/${name}`))
        return manager.hurt(application, 'creates its cluster a second time');
      deployed.add(`${namespace}/${name}`);
      await createCluster(manager, {
        namespace,
        name,
        kubeconfig: kubeconfig(),
        workers: Number(setting('workers') ?? 0),
        hasPools: setting('pools') === 'true',
      });
    }
    if (canonical(dig(application, 'status.sync.comparedTo.source')) === canonical(source)) return;
    const comparedTo = { source, destination: dig(application, 'spec.destination') };
    const status = {
      sync: { status: error ? 'Unknown' : 'Synced', comparedTo },
      conditions: error ? [{ type: 'ComparisonError', message: error }] : null,
    };
    // In one write, as the real one does: an old error without its source would be taken for a current one.
    return manager.update(application, { status: replacing(application.status, status) as object });
  };
  manager.control(['Application', 'Cluster'], async () => {
    for (const application of manager.cache('Application').all()) await sync(application);
  });
}
