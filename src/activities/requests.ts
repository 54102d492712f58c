// What `apply` needs from the cluster, whatever the kind.
import { actorId } from '../api/ids.ts';
import { isKept, refOf } from '../api/kinds.ts';
import type { Manifest, PassiveObject } from '../api/manifest.ts';
import type { Named } from '../api/metadata.ts';
import { checkClass, checkKept } from './machines/requests.ts';
import { courseOf } from './nodes/opening.ts';
import { requireOurs, storeObject } from './objects.ts';
import type { Scope } from './scope.ts';

/** Throws the refusal that applying the manifest would meet. Returns what a person should know of it otherwise. */
export async function checkApplicable(
  scope: Scope,
  { manifest, again }: { manifest: Named<Manifest>; again: boolean },
): Promise<string | void> {
  if (manifest.kind === 'RolloutBlock') return requireOurs(scope, manifest.kind);
  if (manifest.kind === 'MachineClass') return checkClass(scope, manifest);
  if (isKept(manifest)) return checkKept(scope, manifest);
  const rollout = refOf(manifest);
  await courseOf(scope, { rollout, manifest, again, workflowId: actorId(scope.taskQueue, rollout) });
}

export async function storePassive(scope: Scope, manifest: PassiveObject): Promise<string> {
  const remark = await checkApplicable(scope, { manifest, again: false });
  await storeObject(scope.kube, manifest);
  return remark ? `Stored. ${remark}` : 'Stored.';
}
