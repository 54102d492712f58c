import type { ManagedObject, Manifest } from '../../api/manifest.ts';
import { GONE } from '../../api/status.ts';
import { inPhase, workPhase } from '../status.ts';
import { templateKey } from './templates.ts';

/**
 * For whoever waits for a change: an object that is deleted meanwhile has not made it, and nor has a
 * pool that settles on another template than the one `applied`, whoever undid that.
 */
export function asOutcome(object: ManagedObject, applied?: Manifest): ManagedObject {
  const failed = (message: string): ManagedObject => inPhase(object, 'Failed', { message });
  if (workPhase(object) !== 'Completed') return object;
  if (object.status.message === GONE) return failed('It was deleted.');
  if (applied?.kind !== 'MachineDeployment' || object.kind !== applied.kind || applied.spec.rollbackTo)
    return object;
  if (templateKey(applied.spec.template) === templateKey(object.spec.template)) return object;
  return failed(`The template that was applied has been undone or replaced. ${object.status.message}`);
}
