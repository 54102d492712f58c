// An object's state as a few lines of text, for the `summary` query and the CLI alike.
import { refOf, refText } from '../api/kinds.ts';
import type { ManagedObject } from '../api/manifest.ts';
import { ROLLOUT_ANNOTATION } from '../api/metadata.ts';
import { isFinal, type Wait } from '../api/status.ts';
import { plain, shellWord, some } from './text.ts';

export function waitText({ object, reason, message }: Wait): string {
  return `${object} ${message} [${reason}]`;
}

export function progressText(object: ManagedObject): string {
  if (object.kind === 'NodeReplacement') {
    const { evictedPodsCount = 0, nodePodsCount = 0, ignoredPodsCount = 0 } = object.status;
    return `${evictedPodsCount}/${nodePodsCount - ignoredPodsCount} pods evicted`;
  }
  const {
    replacementsCompletedCount = 0,
    replacementsCreatedCount = 0,
    replacementsFailedCount,
  } = object.status;
  const failed = replacementsFailedCount ? `, ${replacementsFailedCount} failed` : '';
  return `${replacementsCompletedCount}/${replacementsCreatedCount} nodes done${failed}`;
}

export function headline(object: ManagedObject): string {
  return `${refText(refOf(object))}: ${object.status.phase}, ${progressText(object)}`;
}

export function nodesInProgress(object: ManagedObject): { name: string; step: string }[] {
  if (object.kind === 'NodeRollout') return object.status.replacementsInProgress ?? [];
  return object.status.step ? [{ name: object.spec.nodeName, step: object.status.step }] : [];
}

export function stateLines(object: ManagedObject, mostWaits = 5): string[] {
  const { message, waitingFor } = object.status;
  const working = nodesInProgress(object).map(({ name, step }) => `${name} (${step})`);
  const failed = object.kind === 'NodeRollout' ? (object.status.replacementsFailed ?? []) : [];
  const unsaid = failed.filter(({ reason }) => !message?.includes(reason)).slice(0, 5);
  return [
    headline(object),
    ...(message ? [`  ${message}`] : []),
    ...(working.length > 0 ? [`  In progress: ${some(working)}`] : []),
    ...unsaid.map(({ name, reason }) => `  Failed: ${name}: ${reason}`),
    ...waitingFor.slice(0, mostWaits).map((wait) => `  Waiting: ${waitText(wait)}`),
    ...(waitingFor.length > mostWaits
      ? [`  … and ${waitingFor.length - mostWaits} more in status.waitingFor`]
      : []),
  ].map(plain);
}

/** What a person can do next. `flags` are those that the commands need to reach this object. */
export function nextCommands(object: ManagedObject, flags: string[] = []): string[] {
  const { phase, waitingFor } = object.status;
  const owner =
    object.kind === 'NodeReplacement' ? object.metadata.annotations?.[ROLLOUT_ANNOTATION] : undefined;
  const target = owner ?? refText(refOf(object));
  const command = (...words: string[]): string => ['theseus', ...words, ...flags].map(shellWord).join(' ');
  if (phase === 'Completed') return [command('apply', '-f', 'FILE', '--again')];
  if (isFinal(phase)) return [command('apply', '-f', 'FILE'), command('delete', target)];

  const failedNodes = waitingFor
    .filter(({ reason }) => reason === 'NodeFailed')
    .map((wait) => wait.object.slice(5));
  const skippable = failedNodes.length > 0 ? failedNodes : nodesInProgress(object).map(({ name }) => name);
  const isPaused = waitingFor.some(({ reason }) => ['Paused', 'Pausing', 'Suspended'].includes(reason));
  return [
    ...(waitingFor.some(({ reason }) => reason === 'Approval') ? [command('approve', target)] : []),
    command(isPaused ? 'resume' : 'pause', target),
    ...skippable.slice(0, 3).map((node) => command('skip', target, node)),
    command('cancel', target),
  ];
}

export function summary(object: ManagedObject, flags: string[] = []): string {
  return [
    ...stateLines(object),
    'Commands:',
    ...nextCommands(object, flags).map((line) => `  ${plain(line)}`),
  ].join('\n');
}
