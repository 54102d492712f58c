// Which machines go, come and start. Whatever sizes the sets have, the pool's two bounds hold here.
import { activeIn, deletionOrder, type Group, type Member } from './groups.ts';
import type { Limits } from './limits.ts';
import { isBeingCreated, isDeleting, mayHaveInstance, phaseOf } from './machine.ts';

/** For one turn; the next follows at once. */
export const MOST_WRITES = 100;
/** How many machines of one pool are created or deleted at once. */
const MOST_BUSY = 200;

export interface Sized extends Group {
  size: number;
}

/** Failed machines, and those beyond their set's size as far as `floor` available ones remain. */
export function leavers(groups: Sized[], floor: number): Member[] {
  const members = groups.flatMap((group) => group.members);
  const failed = members.filter(({ machine }) => phaseOf(machine) === 'Failed' && !isDeleting(machine));
  let spare = members.filter(({ isAvailable }) => isAvailable).length - floor;
  const surplus = groups.flatMap((group) => {
    const active = activeIn(group).sort(deletionOrder);
    const chosen: Member[] = [];
    for (const member of active) {
      if (active.length - chosen.length <= group.size) break;
      if (!member.isAvailable || spare-- > 0) chosen.push(member);
    }
    return chosen;
  });
  return [...failed, ...surplus].slice(0, MOST_WRITES);
}

/** One entry for each machine to create. Those that are being deleted still take room. Later sets go first. */
export function newcomers(
  groups: Sized[],
  { replicas, surge }: Limits,
  mayGrow: (group: Group) => boolean,
): Sized[] {
  const room = replicas + surge - groups.flatMap(({ members }) => members).length;
  const missing = groups
    .filter(mayGrow)
    .toReversed()
    .flatMap((group) =>
      Array<Sized>(Math.max(0, Math.min(MOST_WRITES, group.size - activeIn(group).length))).fill(group),
    );
  return missing.slice(0, Math.max(0, Math.min(room, MOST_WRITES)));
}

/**
 * The machines that need their workflow now. Anyone can create a Machine, a frozen worker that wakes
 * late included, so the surge is checked again before a provider hears of one.
 */
export function busy(
  groups: Sized[],
  { replicas, surge }: Limits,
  leaving: Member[],
  mayStart: boolean,
): Member[] {
  const members = groups.flatMap((group) => group.members).filter((member) => !leaving.includes(member));
  const started = members.filter(({ machine }) => mayHaveInstance(machine));
  const room =
    replicas + surge - started.length - leaving.filter(({ machine }) => mayHaveInstance(machine)).length;
  const waiting = members
    .filter(({ machine }) => isBeingCreated(machine) && !mayHaveInstance(machine))
    .slice(0, mayStart ? Math.max(0, room) : 0);
  const creating = [...started.filter(({ machine }) => isBeingCreated(machine)), ...waiting];
  const isUnderWay = ({ machine }: Member): number => Number(phaseOf(machine) === 'Terminating');
  const deleting = members
    .filter(({ machine }) => isDeleting(machine))
    .sort((a, b) => isUnderWay(b) - isUnderWay(a));
  // Each half has its own share, since drains may be waiting for the new machines.
  return [...creating.slice(0, MOST_BUSY / 2), ...deleting.slice(0, MOST_BUSY / 2)];
}
