import type { Work } from '../../api/bindings/work.ts';
import type { Application } from '../../api/releases/application.ts';
import type { OwnedObject } from '../../api/releases/owned.ts';
import { clusterRows } from '../cluster-rows.ts';
import { hasCondition } from '../foreign.ts';
import type { Outline } from '../outline.ts';

export function applicationOutline({ status: { release, clusters = [] } }: Application): Outline {
  const verb = release?.achievedStep === release?.targetStep ? 'at' : 'going to';
  return {
    progress: release
      ? `${release.name} ${verb} step ${release.targetStep} (${release.stepName ?? 'unknown'}) of 0 to ${release.stepsCount - 1}`
      : 'no Release yet',
    ...clusterRows(clusters, 'Pods'),
  };
}

/** The commands that apply to it now, besides `approve` and `apply`. */
export function applicationControls({ status }: Application, isPaused: boolean): string[] {
  return [
    isPaused || status.phase === 'Failed' ? 'resume' : 'pause',
    ...(status.release?.incumbent ? ['undo'] : []),
  ];
}

/** Its phase, its progress and what it is waiting for, as `get` lists them. */
export function ownedRow(object: OwnedObject | Work): string[] {
  const conditions = object.status?.conditions ?? [];
  const isTrue = (type: string): boolean => hasCondition(object, type);
  const fault = conditions.find(({ status, reason }) => status === 'False' && reason);
  const waiting = fault ? `${fault.reason}: ${fault.message}` : '';
  if (object.kind === 'Work')
    return [
      isTrue('Applied') ? 'Applied' : 'NotApplied',
      object.status?.healthy ? 'healthy' : 'not healthy',
      waiting,
    ];
  if (object.kind !== 'Release')
    return [isTrue('Ready') ? 'Ready' : 'NotReady', `${object.spec.clusters.length} clusters`, waiting];
  const { achievedStep, rolledBack } = object.status ?? {};
  const progress = `target step ${object.spec.targetStep}, achieved ${achievedStep ? `${achievedStep.step} (${achievedStep.name})` : 'none'}`;
  return [rolledBack ? 'RolledBack' : isTrue('Complete') ? 'Complete' : 'InProgress', progress, waiting];
}
