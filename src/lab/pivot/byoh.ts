// A stand-in for BYOH's machine controller. Like the real one, it has the last word on whether its host is paused.
import { CAPI } from '../../api/pivot/names.ts';
import { hasAnnotation, textAt } from '../../rules/foreign.ts';
import { clusterOf, isPaused } from './cluster-api.ts';
import type { Manager } from './manager.ts';

export function runByoh(manager: Manager): void {
  manager.control(['ByoHost', 'ByoMachine', 'Cluster'], async () => {
    for (const host of manager.cache('ByoHost').all()) {
      const machine = manager
        .cache('ByoMachine')
        .get(textAt(host, 'status.machineRef.name') ?? '', host.metadata.namespace);
      const cluster = machine && clusterOf(manager, machine);
      if (!machine || !cluster) continue;
      const isHeld = isPaused(cluster) || hasAnnotation(machine, CAPI.paused);
      if (isHeld !== hasAnnotation(host, CAPI.paused))
        await manager.update(host, { metadata: { annotations: { [CAPI.paused]: isHeld ? '' : null } } });
    }
  });
}
