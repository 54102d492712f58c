// What a step is waiting for in one cluster, and how each cluster stands, in words.
import type { Fault, Memory } from '../../api/releases/coordination.ts';
import type { Wait, WaitReason } from '../../api/status.ts';
import { replicasAt } from './amounts.ts';
import { type Ground, meantToServe, type Party, servingOf } from './ground.ts';
import { capacityFault } from './reports.ts';
import { hasCapacity, hasTraffic, isAwaited, isDrained, isGrown, type Lead, mainOf } from './shift.ts';
import { trafficFault } from './targets.ts';

function about({ cluster }: Ground, { name }: Party, reason: WaitReason, message: string): Wait {
  return { object: `release/${name}`, reason, message: `in ${cluster} ${message}` };
}

export function awayWaits({ cluster, unreachable }: Ground): Wait[] {
  return unreachable
    ? [{ object: `cluster/${cluster}`, reason: 'ClusterUnreachable', message: unreachable }]
    : [];
}

export function installWaits(ground: Ground, { faults }: Memory): Wait[] {
  return mainOf(ground).flatMap((party) => {
    const fault = faults[`${party.name}/${ground.cluster}`];
    return fault ? about(ground, party, 'InstallFailed', `cannot be installed: ${fault.message}`) : [];
  });
}

export function leftoverWaits(ground: Ground): Wait[] {
  return ground.parties
    .filter((party) => party.role === 'leftover' && !isDrained(party) && !ground.unreachable)
    .map((party) =>
      about(
        ground,
        party,
        'AwaitingReplacement',
        `keeps ${party.pods.length} pods until others serve in their place`,
      ),
    );
}

/** Only the first thing, in the order in which they happen. */
export function stepWaits(ground: Ground, lead: Lead): Wait[] {
  const parties = mainOf(ground).toSorted((a, b) => Number(b.role === lead) - Number(a.role === lead));
  const short = parties.filter((party) => isAwaited(ground, party, lead) && !isGrown(party));
  const waitsOn = (party: Party, fault: Fault | undefined, named: WaitReason, other: WaitReason): Wait[] =>
    fault ? [about(ground, party, fault.reason === named ? named : other, fault.message)] : [];
  const forCapacity = (party: Party): Wait[] => {
    const fault = hasCapacity(party, lead) ? undefined : capacityFault(party, party.goal.percent);
    return waitsOn(party, fault, 'DeploymentStuck', 'WorkloadNotReady');
  };
  const forTraffic = (party: Party): Wait[] => {
    const fault = hasTraffic(ground, party, lead)
      ? undefined
      : trafficFault(ground, party, meantToServe(ground, party));
    return waitsOn(party, fault, 'PodsNotInEndpoints', 'TrafficShifting');
  };
  const waits = [
    ...short.flatMap(forCapacity),
    ...parties.flatMap(forTraffic),
    ...parties.flatMap(forCapacity),
  ];
  return ground.unreachable ? [] : waits.slice(0, 1);
}

/** `web-1a2b-0 serves on 2 of 10 pods; …` */
export function stateOf({ parties, unreachable }: Ground): string {
  const running = parties
    .filter(({ total, order, pods }) => replicasAt(total, order.percent) + pods.length > 0)
    .reverse();
  const states = running.map(
    (party) => `${party.name} serves on ${servingOf(party)} of ${party.pods.length} pods`,
  );
  return unreachable ? 'unreachable' : states.join('; ') || 'no pods';
}
