import type { Logger } from 'pino';
import type { Services } from '../activities/scope.ts';
import { GateBridge } from './gate-bridge.ts';

export interface BridgeOptions {
  /** `--local` acts only on its own manifests, so it leaves the cluster's objects alone. */
  isLocal: boolean;
  /** How long a finished object is kept. */
  retentionMs: number;
  log: Logger;
}

/** Starts waking workflows when the cluster changes. Returns how to stop. */
export function startBridge(services: Services, { log }: BridgeOptions): () => void {
  const gate = new GateBridge(services, log);
  return () => gate.stop();
}
