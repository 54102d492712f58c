import type { ManagedObject, Manifest } from '../api/manifest.ts';
import type { Application, Environment } from '../api/releases/application.ts';
import { ANNOTATION } from '../api/releases/names.ts';
import { GONE } from '../api/status.ts';
import { canonical } from './comparing.ts';
import { templateKey } from './machines/templates.ts';
import { inPhase, workPhase } from './status.ts';

/** A range of versions has been replaced by the one that was found for it. */
function isReleased({ spec, metadata }: Application, applied: Environment): boolean {
  const versions = [spec.template.chart.version, metadata.annotations?.[ANNOTATION.rawVersion]];
  const rest = ({ chart, values, ...others }: Environment): string =>
    canonical({ ...others, values: values ?? {}, chart: { ...chart, version: '' } });
  return versions.includes(applied.chart.version ?? '') && rest(spec.template) === rest(applied);
}

function hasTemplate(object: ManagedObject, applied: Manifest | undefined): boolean {
  if (applied?.kind === 'Application' && object.kind === applied.kind)
    return isReleased(object, applied.spec.template);
  if (applied?.kind !== 'MachineDeployment' || object.kind !== applied.kind || applied.spec.rollbackTo)
    return true;
  return templateKey(applied.spec.template) === templateKey(object.spec.template);
}

/**
 * For whoever waits for a change: an object that is deleted meanwhile has not made it, and nor has one
 * that settles on another template than the one `applied`, whoever undid that.
 */
export function asOutcome(object: ManagedObject, applied?: Manifest): ManagedObject {
  const failed = (message: string): ManagedObject => inPhase(object, 'Failed', { message });
  if (workPhase(object) !== 'Completed') return object;
  if (object.status.message === GONE) return failed('It was deleted.');
  return hasTemplate(object, applied)
    ? object
    : failed(`The template that was applied has been undone or replaced. ${object.status.message}`);
}
