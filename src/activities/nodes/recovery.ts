import type { Looked } from '../../api/messages.ts';
import type { Wait } from '../../api/status.ts';
import type { KubeClient } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { unless } from '../../kube/errors.ts';
import { shortfall, type Workload } from '../../rules/nodes/health.ts';
import { isLive } from '../../rules/nodes/pod.ts';
import type { Scope } from '../scope.ts';
import { source, waitUntil } from '../waiting.ts';

/** Owners can be of any kind, so they are read when their pods suggest a change, and not watched. */
const SCALE_LIFETIME_MS = 10_000;
/** A missing pod is most often about to be created. */
const GRACE_MS = 1000;

/** How many replicas the workload wants now: 0 if it is gone, undefined if it does not say. */
async function desiredReplicas(
  kube: KubeClient,
  { namespace, owners }: Workload,
): Promise<number | undefined> {
  for (const { apiVersion, kind, name } of owners) {
    const resource = await discover<{ spec?: { replicas?: number } }>(kube, apiVersion, kind);
    if (!resource) return undefined;
    const subresource = resource.subresources.includes('scale') ? 'scale' : undefined;
    const found = await kube.find(resource, { namespace, name, subresource });
    if (found) return subresource ? (found.spec?.replicas ?? 0) : undefined;
  }
  return 0;
}

/** Waits until each workload has been seen back at its count. `evicted` pods never count. */
export function awaitWorkloads(
  scope: Scope,
  input: { workloads: Workload[]; evicted: string[]; routineAfterMs?: number },
): Promise<Looked<null>> {
  const [{ pods }, started] = [scope.watches, Date.now()];
  const short = new Map(input.workloads.map((workload) => [workload.key, workload]));
  // After a change of worker, this watch may be behind the one that saw them go.
  const evicted = new Set(input.evicted);
  const scales = new Map<string, { desired?: number; live: number; at: number }>();

  const waitFor = async (workload: Workload): Promise<Wait | undefined> => {
    const members = pods.by('workload', workload.key).filter(({ uid }) => !evicted.has(uid));
    const live = members.filter(isLive).length;
    if (live >= workload.ready || Date.now() - started < GRACE_MS) return shortfall(workload, members);
    const known = scales.get(workload.key);
    if (!known || live < known.live || Date.now() - known.at > SCALE_LIFETIME_MS) {
      // Without permission to read the owner, the count from before stands: slower, never less safe.
      const desired = await unless(desiredReplicas(scope.kube, workload), 403);
      scales.set(workload.key, { desired, live, at: Date.now() });
    }
    return shortfall(workload, members, scales.get(workload.key)?.desired);
  };

  return waitUntil<null>(scope, {
    sources: [source(pods, ({ workload = '' }) => short.has(workload))],
    routineAfterMs: input.routineAfterMs,
    look: async () => {
      const workloads = [...short.values()];
      const waits = await Promise.all(workloads.map(waitFor));
      for (const [index, { key }] of workloads.entries()) if (!waits[index]) short.delete(key);
      return short.size === 0 ? { done: null } : { waits: waits.filter((wait) => wait !== undefined) };
    },
  });
}
