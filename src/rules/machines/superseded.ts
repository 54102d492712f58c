import type { ManagedObject, Manifest } from '../../api/manifest.ts';
import { templateKey } from './templates.ts';

/** A pool that has settled on another template than the one applied has not made that change, whoever undid it. */
export function asOutcomeOf(applied: Manifest, object: ManagedObject): ManagedObject {
  if (
    applied.kind !== 'MachineDeployment' ||
    object.kind !== applied.kind ||
    object.status.phase !== 'Completed'
  )
    return object;
  if (applied.spec.rollbackTo || templateKey(applied.spec.template) === templateKey(object.spec.template))
    return object;
  const message = `The template that was applied has been undone or replaced. ${object.status.message}`;
  return { ...object, status: { ...object.status, phase: 'Failed', message } };
}
