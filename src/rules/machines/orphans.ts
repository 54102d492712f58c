import type { StoredMachine } from '../../api/machines/machine.ts';
import { isSameInstance } from './provider-id.ts';

/**
 * An instance of ours that no Machine stands for. `machines` must be read after the instances were
 * listed: a Machine is there before its instance is, so a creation under way is never missed.
 */
export function isOrphan(instance: { uid: string; providerID: string }, machines: StoredMachine[]): boolean {
  // A Machine that was restored from a backup has a new UID, and still its providerID.
  return !machines.some(
    ({ metadata, spec }) =>
      metadata.uid === instance.uid ||
      (spec.providerID && isSameInstance(spec.providerID, instance.providerID)),
  );
}
