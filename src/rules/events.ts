import type { ManagedObject } from '../api/manifest.ts';
import { isFinal, ROUTINE_WAITS, type WaitReason } from '../api/status.ts';
import { progressText } from './summary.ts';
import { shorten } from './text.ts';

export interface KubeEvent {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  /** The same for the same occurrence, so that publishing twice makes one Event. */
  key: string;
}

const WARNINGS: WaitReason[] = [
  'NodeFailed',
  'Forbidden',
  'PodHasNoController',
  'PodPinnedToNode',
  'PodKeepsReturning',
  'EvictionRefused',
  'NodeUncordoned',
  'NodeNotReady',
];

/** Everything about an object that is worth an Event when it first becomes so. */
function occurrences(object: ManagedObject): KubeEvent[] {
  const { phase, message = '', conditions, waitingFor, lastSignal, completionTimestamp } = object.status;
  const events: KubeEvent[] = [];
  const add = (isWarning: boolean, reason: string, text: string, key = ''): void =>
    void events.push({
      type: isWarning ? 'Warning' : 'Normal',
      reason,
      message: shorten(text, 1000),
      key: `${reason} ${key}`,
    });

  for (const { type, status, reason, message, lastUpdateTime } of conditions) {
    if (type === 'Accepted' && status === 'False') add(true, reason, message, lastUpdateTime);
    if (type === 'NodeCordoned' && status === 'True')
      add(false, reason, 'Cordoned the node.', lastUpdateTime);
    if (type === 'ReplacementsCreated' && status === 'True') add(false, 'Started', message, lastUpdateTime);
  }
  // One for each reason, however many pods share it.
  for (const wait of waitingFor.filter(({ reason }) => !ROUTINE_WAITS.includes(reason))) {
    if (events.some(({ reason }) => reason === wait.reason)) continue;
    const occasion = wait.object.startsWith('pod/') ? '' : wait.since;
    add(WARNINGS.includes(wait.reason), wait.reason, `${wait.object} ${wait.message}`, occasion);
  }
  if (lastSignal) {
    const { name, accepted, reason, time } = lastSignal;
    add(!accepted, accepted ? 'SignalAccepted' : 'SignalRefused', `${name}: ${reason}`, `${name} ${time}`);
  }
  if (isFinal(phase))
    add(phase !== 'Completed', phase, `${message} (${progressText(object)})`, completionTimestamp);
  return events;
}

export function eventsBetween(before: ManagedObject | undefined, after: ManagedObject): KubeEvent[] {
  const known = new Set((before ? occurrences(before) : []).map(({ key }) => key));
  return occurrences(after).filter(({ key }) => !known.has(key));
}
