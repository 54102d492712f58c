import type { Looked } from '../../api/messages.ts';
import type { Move } from '../../api/pivot/coordination.ts';
import { KIND } from '../../api/pivot/names.ts';
import type { Wait } from '../../api/status.ts';
import type { Entry } from '../../rules/pivot/move-plan.ts';
import { addressText, byKey, dig, type Foreign, keyOf, kindOf } from '../../rules/foreign.ts';
import { hostStateOf, whyNotTakenOver } from '../../rules/pivot/readiness.ts';
import { some } from '../../rules/text.ts';
import type { Scope } from '../scope.ts';
import { saying, waitOnSite } from './site.ts';

/** Waiting would mend neither of these, so they are told of. */
function changeTo(entry: Entry, copy: Foreign | undefined): string[] {
  if (!copy) return [`${addressText(entry)} has been deleted`];
  const state = hostStateOf(copy);
  return state === entry.state ? [] : [`${addressText(entry)} was ${entry.state}, and is ${state}`];
}

/** Waits for the target's controllers to show that they have the objects of these kinds. */
export function awaitTakeOver(
  scope: Scope,
  { move, kinds }: { move: Move; kinds: string[] },
): Promise<Looked<string>> {
  return waitOnSite(scope, move, async (site) => {
    const entries = site.journal.entries.filter(({ kind }) => kinds.includes(kind));
    const isClusterResumed = (objects: Foreign[]): boolean =>
      objects.some(
        (object) =>
          kindOf(object) === KIND.cluster &&
          object.metadata.name === move.clusterName &&
          dig(object, 'spec.paused') !== true,
      );
    const look = (objects: Foreign[]): Wait[] => {
      const [copies, isResumed] = [byKey(objects), isClusterResumed(objects)];
      return entries.flatMap((entry) => {
        const copy = copies.get(keyOf(entry));
        const message = copy
          ? whyNotTakenOver(copy, isResumed)
          : entry.kind === KIND.cluster && 'is missing from the target';
        return message ? { object: addressText(entry), reason: 'TargetNotReady', message } : [];
      });
    };
    return saying(await (await site.target()).watch(scope, entries, look), (objects) => {
      const copies = byKey(objects);
      const changes = entries.flatMap((entry) => changeTo(entry, copies.get(keyOf(entry))));
      if (changes.length > 0) return `In the target, ${some(changes, 3)}.`;
      if (!kinds.includes(KIND.cluster)) return entries.length > 0 ? 'Each host is as it was.' : '';
      return isClusterResumed(objects)
        ? "The target's controllers have the Cluster, and the same machines are Running."
        : 'The Cluster stays paused, as it was before the move.';
    });
  });
}
