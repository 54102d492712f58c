import type { Write } from '../../api/machines/coordination.ts';
import { verdictDueAt, verdictWrite } from './health.ts';
import type { Member } from './groups.ts';
import type { Sized } from './headcount.ts';
import { hasFailed, hasJoined, isDeleting } from './machine.ts';

export interface Repair {
  verdict?: Write;
  dueAt: number;
}

function isShort({ members, size }: Sized): boolean {
  return members.filter(({ machine }) => hasJoined(machine) && !isDeleting(machine)).length < size;
}

function wasCondemned({ machine }: Member): boolean {
  return hasFailed(machine) && machine.status?.failure?.reason !== 'CreationTimeout';
}

/**
 * Declares one unhealthy machine Failed, once the last has gone and its replacement has joined. When
 * many fail together, the cause is rarely theirs, and replacing them all would make an outage of it.
 * The set that a rollout is `growing` is short by design, which holds up no repair in the others.
 */
export function repairOf(
  groups: Sized[],
  growing: Sized | undefined,
  seenSince: number,
  now: number,
): Repair {
  const isBusy =
    groups.some((group) => group !== growing && isShort(group)) ||
    groups.some(({ members }) => members.some(wasCondemned));
  const [next] = groups
    .filter((group) => !isBusy && !isShort(group))
    .flatMap(({ members }) => members)
    .flatMap(({ machine, problem }) =>
      problem && !isDeleting(machine) ? { machine, problem, dueAt: verdictDueAt(machine, seenSince) } : [],
    )
    .filter(({ dueAt }) => dueAt < Infinity)
    .sort((a, b) => a.dueAt - b.dueAt);
  if (!next || next.dueAt > now) return { dueAt: next?.dueAt ?? Infinity };
  return { verdict: verdictWrite(next.machine, next.problem, now), dueAt: Infinity };
}
