import type { Logger } from 'pino';
import { BLOCKS } from '../activities/blocks.ts';
import type { Services } from '../activities/scope.ts';
import { crdName, type Kind, KIND_NAMES } from '../api/kinds.ts';
import { Informer } from '../kube/informer.ts';
import { GateBridge } from './gate-bridge.ts';
import { ObjectBridge } from './object-bridge.ts';

export interface BridgeOptions {
  /** `--local` acts only on its own manifests, so it leaves the cluster's objects alone. */
  isLocal: boolean;
  /** How long a finished object is kept. */
  retentionMs: number;
  log: Logger;
}

interface Stoppable {
  stop: () => void;
}

/** Starts waking workflows when the cluster changes. Returns how to stop. */
export function startBridge(services: Services, options: BridgeOptions): () => void {
  const gate = new GateBridge(services, options.log);
  const watching = new Map<Kind, Stoppable | undefined>();
  const watch = (kind: Kind): Stoppable | undefined => {
    if (kind !== 'RolloutBlock')
      return options.isLocal ? undefined : new ObjectBridge(kind, services, options);
    const blocks = new Informer(services.kube, { resource: BLOCKS, view: () => true });
    blocks.subscribe(() => gate.wakeAll());
    return blocks;
  };

  // A kind is watched for as long as its CRD is ours, so installing one needs no restart.
  const { crds } = services.watches;
  const follow = (): void => {
    for (const kind of KIND_NAMES) {
      const isOurs = crds.get(crdName(kind))?.isEstablished === true;
      if (isOurs === watching.has(kind)) continue;
      watching.get(kind)?.stop();
      if (isOurs) watching.set(kind, watch(kind));
      else watching.delete(kind);
    }
  };
  const unsubscribe = crds.subscribe(follow);
  follow();
  return () => {
    unsubscribe();
    for (const each of [gate, ...watching.values()]) each?.stop();
  };
}
