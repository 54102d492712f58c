// One cluster's way to a step. Whichever way it goes, the Release that gains is grown and given traffic
// before any other loses either. That one is the `lead`, and only its health is waited for.
import type { MemberChange, Seen } from '../../api/releases/coordination.ts';
import { LABEL } from '../../api/releases/names.ts';
import { replicasAt } from './amounts.ts';
import { ENABLED } from './chart.ts';
import {
  type Ground,
  meantToServe,
  type Order,
  type Party,
  type Pod,
  selectorOf,
  servingOf,
} from './ground.ts';

/** Each includes those before it. While it is `held`, the targets are only enforced. */
const STAGES = ['held', 'grow', 'enable', 'disable', 'shrink'] as const;
export type Stage = (typeof STAGES)[number];
export type Lead = 'contender' | 'incumbent';

/** The rest follow in the next turn, so that no payload grows with the application. */
const MOST_LABELLED = 200;

function isAtLeast(stage: Stage, other: Stage): boolean {
  return STAGES.indexOf(stage) >= STAGES.indexOf(other);
}

export function mainOf({ parties }: Ground): Party[] {
  return parties.filter(({ role }) => role !== 'leftover');
}

export function isGrown({ total, goal, deployment }: Party): boolean {
  const wanted = replicasAt(total, goal.percent);
  return (
    wanted === 0 ||
    Math.min(deployment?.spec?.replicas ?? 0, deployment?.status?.availableReplicas ?? 0) >= wanted
  );
}

function isShrunk({ total, goal, order, deployment, pods }: Party): boolean {
  const wanted = replicasAt(total, goal.percent);
  return (
    order.percent === goal.percent && (deployment?.spec?.replicas ?? 0) <= wanted && pods.length <= wanted
  );
}

export function hasCapacity(party: Party, lead: Lead): boolean {
  return isShrunk(party) && (party.role !== lead || isGrown(party));
}

export function hasTraffic(ground: Ground, party: Party, lead: Lead): boolean {
  const [serving, meant] = [servingOf(party), meantToServe(ground, party)];
  return (
    party.order.weight === party.goal.weight && serving <= meant && (party.role !== lead || serving === meant)
  );
}

export function isDrained(party: Party): boolean {
  return isShrunk(party) && party.order.weight === 0;
}

/** It has more capacity or more traffic than the step leaves it. */
export function gives(ground: Ground, party: Party): boolean {
  return party.order.percent > party.goal.percent || servingOf(party) > meantToServe(ground, party);
}

/** On the way back to a step that was never achieved, the incumbent still has to give, and needs a contender to give to. */
export function isAwaited(ground: Ground, { role }: Party, lead: Lead): boolean {
  return (
    role === lead ||
    (role === 'contender' &&
      ground.parties.some((party) => party.role === 'incumbent' && gives(ground, party)))
  );
}

export function servesInFull(ground: Ground): boolean {
  return mainOf(ground).every(
    (party) => !ground.unreachable && servingOf(party) >= meantToServe(ground, party),
  );
}

/** How far these clusters may go together. One that cannot be seen holds them all. */
export function stageOf(grounds: Ground[], lead: Lead): Stage {
  const all = (holds: (party: Party, ground: Ground) => boolean): boolean =>
    grounds.every((ground) => !ground.unreachable && mainOf(ground).every((party) => holds(party, ground)));
  if (!all((party, ground) => !isAwaited(ground, party, lead) || isGrown(party))) return 'grow';
  if (
    !all(
      (party, ground) => !isAwaited(ground, party, lead) || servingOf(party) >= meantToServe(ground, party),
    )
  )
    return 'enable';
  return all((party, ground) => servingOf(party) <= meantToServe(ground, party)) ? 'shrink' : 'disable';
}

/** A leftover that has traffic goes only when all that is to serve does, and that is the whole of the application. */
export function isReplaced(ground: Ground, party: Party, isWhole: boolean): boolean {
  if (party.order.weight === 0 && servingOf(party) === 0) return true;
  return isWhole && servesInFull(ground);
}

export interface Shift {
  orders: Map<Party, Order>;
  change: MemberChange;
}

function nextOrder(party: Party, stage: Stage, mayRetire: boolean): Order {
  const { order, goal, role, pods } = party;
  if (role === 'leftover') {
    const isOutOfService = pods.every(({ isServing, isEnabled }) => !isServing && !isEnabled);
    return mayRetire ? { weight: 0, percent: isOutOfService ? 0 : order.percent } : order;
  }
  const next = (field: keyof Order, rises: Stage, falls: Stage): number => {
    if (isAtLeast(stage, falls)) return goal[field];
    return isAtLeast(stage, rises) ? Math.max(order[field], goal[field]) : order[field];
  };
  return { percent: next('percent', 'grow', 'shrink'), weight: next('weight', 'enable', 'disable') };
}

function seen({ raw: { metadata } }: Pod): Seen {
  return { name: metadata.name, resourceVersion: metadata.resourceVersion };
}

/** Ready pods come first, and then those that have traffic already. */
function relabelling(
  { pods }: Party,
  count: number,
  mayDisable: boolean,
): Record<'enable' | 'disable', Pod[]> {
  const rank = ({ isReady, isEnabled }: Pod): number => 2 * Number(isReady) + Number(isEnabled);
  const ranked = pods.toSorted((a, b) => rank(b) - rank(a));
  return {
    enable: ranked.slice(0, count).filter(({ isEnabled }) => !isEnabled),
    disable: mayDisable ? ranked.slice(count).filter(({ isEnabled }) => isEnabled) : [],
  };
}

/**
 * While one Release has all the traffic on all its pods, the Service selects it by name, so pods that replace
 * its own serve without anyone labelling them. It goes back to the label only once every pod has that.
 */
function selection(
  ground: Ground,
  sole: string | undefined,
  isLabelled: (release: string) => boolean,
): MemberChange['select'] {
  const { [LABEL.release]: pinned, [LABEL.traffic]: label } = selectorOf(ground);
  const selector = { [LABEL.release]: sole ?? null, [LABEL.traffic]: sole ? null : ENABLED };
  const isRight = pinned === sole && label === (sole ? undefined : ENABLED);
  if (!ground.service || isRight || (pinned && !isLabelled(pinned))) return undefined;
  return {
    name: ground.service.metadata.name,
    resourceVersion: ground.service.metadata.resourceVersion,
    selector,
  };
}

export function shiftOf(
  ground: Ground,
  stage: Stage,
  { lead, isWhole }: { lead: Lead; isWhole: boolean },
): Shift {
  const retires = (party: Party): boolean =>
    party.role === 'leftover' &&
    isAtLeast(stage, party.order.weight > 0 ? 'disable' : 'grow') &&
    isReplaced(ground, party, isWhole);
  const orders = new Map(ground.parties.map((party) => [party, nextOrder(party, stage, retires(party))]));
  const plans = ground.parties.map((party) => {
    const order = orders.get(party) ?? party.order;
    const [meant, ordered] = [
      meantToServe(ground, party),
      meantToServe(ground, party, (each) => orders.get(each) ?? each.order),
    ];
    const isMain = party.role !== 'leftover';
    const isFinal = isMain && isAtLeast(stage, party.role === lead ? 'enable' : 'disable');
    const count = isFinal ? meant : Math.max(ordered, isAtLeast(stage, 'enable') ? meant : 0);
    const mayDisable = isMain ? isAtLeast(stage, 'disable') : order.weight === 0 && stage !== 'held';
    return {
      party,
      count,
      replicas: replicasAt(party.total, order.percent),
      ...relabelling(party, count, mayDisable),
    };
  });

  const active = plans.filter(
    ({ party, count, disable }) =>
      count > 0 || party.pods.some((pod) => pod.isEnabled && !disable.includes(pod)),
  );
  const [sole] =
    active.length === 1 ? active.filter(({ count, replicas }) => count > 0 && count >= replicas) : [];
  const isLabelled = (release: string): boolean =>
    plans.every(({ party, enable }) => party.name !== release || enable.length === 0);
  const scale = plans.flatMap(({ party: { deployment }, replicas }) => {
    const now = deployment?.spec?.replicas ?? 0;
    if (!deployment || now === replicas) return [];
    const { name, resourceVersion } = deployment.metadata;
    return { name, resourceVersion, replicas, isDown: replicas < now };
  });
  const change = {
    cluster: ground.cluster,
    enable: plans
      .flatMap(({ enable }) => enable.map(({ raw }) => ({ name: raw.metadata.name })))
      .slice(0, MOST_LABELLED),
    select: selection(ground, sole?.party.name, isLabelled),
    disable: plans.flatMap(({ disable }) => disable.map(seen)).slice(0, MOST_LABELLED),
    scale,
  };
  return { orders, change };
}
