// How one cluster stands with a binding: what it is to have, what its Work says, and what it has.
import type { BindingSpec } from '../../api/bindings/binding.ts';
import type { Subject } from '../../api/bindings/coordination.ts';
import type { Work, WorkStatus } from '../../api/bindings/work.ts';
import { refText } from '../../api/kinds.ts';
import type { Wait } from '../../api/status.ts';
import { isMapping } from '../../api/mapping.ts';
import { type Foreign, groupOf } from '../foreign.ts';
import { fingerprintOf, isOurs, manifestOf, replicasOf, revisionOf, type Template } from './copies.ts';
import { type Health, healthOf, isObserved } from './health.ts';
import { bindingOf, isWorkOf } from './naming.ts';

/** What was read of one cluster. */
export interface Sight {
  name: string;
  region?: string;
  /** `Unread`: it is in service, and did not answer this once. */
  reach: 'Reached' | 'Unread' | 'Away' | 'Unregistered';
  /** Unless it was reached. It reads on from its name. */
  problem?: string;
  /** It may be another binding's. */
  work?: Work;
  /** It may be a stranger. */
  copy?: Foreign;
  /** Its kind has a status. Absent where the kind is not served. */
  reports?: boolean;
  /** The dependencies that have yet to arrive. */
  lacking: Wait[];
}

export interface Site extends Sight, Omit<Health, 'available'> {
  /** The other binding that has a Work for the same template. */
  rival?: string;
  isWanted: boolean;
  /** The count that the binding gives it, if it gives counts. */
  replicas?: number;
  /** These three are in replicas. An object without a count is one. */
  wanted: number;
  held: number;
  available: number;
  /** Of its Work. */
  revision?: string;
  /** Why its Work, as it stands, could not be applied. */
  fault?: { cause: WorkStatus['cause']; message: string };
  /** Its copy is what its Work says, as far as is known. */
  isApplied: boolean;
  isHealthy: boolean;
  /** Its controller has seen its copy as it is. */
  isObserved: boolean;
  /** Of its copy, or as last seen. */
  status?: Record<string, unknown>;
}

/** Its own clusters, and those of its dependants. Once one has a count, one without has none. */
export function targetsOf({
  clusters,
  requiredBy,
}: Pick<BindingSpec, 'clusters' | 'requiredBy'>): Map<string, number | undefined> {
  const isCounted = clusters?.some(({ replicas }) => replicas !== undefined);
  return new Map([
    ...(requiredBy ?? [])
      .flatMap((each) => each.clusters ?? [])
      .map(({ name }) => [name, undefined] as const),
    ...(clusters ?? []).map(({ name, replicas }) => [name, isCounted ? (replicas ?? 0) : undefined] as const),
  ]);
}

type Standing = Pick<
  Site,
  'isApplied' | 'isHealthy' | 'isObserved' | 'status' | 'available' | 'fault' | 'ailment' | 'isFailed'
>;

function standingOf({ reach, work, copy, reports = false }: Sight, held: number): Standing {
  const { conditions = [], observedGeneration, fingerprint, ...last } = work?.status ?? {};
  const outcome =
    observedGeneration === work?.metadata.generation
      ? conditions.find(({ type }) => type === 'Applied')
      : undefined;
  const fault = outcome?.status === 'False' ? { cause: last.cause, message: outcome.message } : undefined;
  const wasApplied = outcome?.status === 'True';
  if (reach !== 'Reached') {
    const [isHealthy, available] = [wasApplied && last.healthy === true, Math.min(held, last.available ?? 0)];
    return {
      fault,
      isApplied: wasApplied,
      isHealthy,
      available,
      isObserved: isHealthy,
      status: last.manifestStatuses?.[0]?.status,
    };
  }
  if (!copy) return { fault, isApplied: false, isHealthy: false, isObserved: false, available: 0 };
  const isApplied = wasApplied && fingerprint === fingerprintOf(copy);
  const { available, ailment, isFailed } = healthOf(copy, reports);
  const size = Math.min(held, replicasOf(copy) ?? 1);
  return {
    ...{ fault, isApplied, ailment, isFailed: isApplied && isFailed, isHealthy: isApplied && !ailment },
    isObserved: isApplied && isObserved(copy, reports),
    available: Math.min(size, available ?? (ailment ? 0 : size)),
    status: isMapping(copy.status) ? copy.status : undefined,
  };
}

export function siteOf(
  seen: Sight,
  subject: Subject,
  targets: Map<string, number | undefined>,
  template?: Template,
): Site {
  const rival = seen.work && !isWorkOf(seen.work, subject) ? refText(bindingOf(seen.work)) : undefined;
  const work = rival ? undefined : seen.work;
  const copy = seen.copy && !rival && isOurs(seen.copy, subject, work) ? seen.copy : undefined;
  const manifest = work && manifestOf(work);
  // A Work that someone has deleted must not let its copy shrink before its turn.
  const holding = manifest ?? copy;
  const held = holding ? (replicasOf(holding) ?? 1) : 0;
  const model = template?.object ?? holding;
  const size = model && replicasOf(model);
  const [isWanted, replicas] = [
    targets.has(seen.name),
    size === undefined ? undefined : targets.get(seen.name),
  ];
  return {
    ...{ ...seen, work, copy, rival, isWanted, replicas, held, revision: revisionOf(manifest) },
    wanted: isWanted ? (replicas ?? size ?? 1) : 0,
    ...standingOf({ ...seen, work, copy }, held),
  };
}

/** What its Work is to say of its copy. */
export function observationOf(
  site: Site,
  { resource: { apiVersion, kind, namespace, name } }: Subject,
): WorkStatus {
  const identifier = {
    ordinal: 0,
    group: groupOf(apiVersion),
    version: apiVersion.split('/').at(-1),
    kind,
    namespace,
    name,
  };
  return {
    healthy: site.isHealthy,
    available: site.available,
    manifestStatuses: [{ identifier, status: site.status }],
  };
}
