import { unlessGone, wakeKeeper } from '../activities/actors.ts';
import type { Services } from '../activities/scope.ts';
import { actorId } from '../api/ids.ts';
import type { ObjectRef } from '../api/kinds.ts';
import type { KeptObject } from '../api/manifest.ts';
import { SIGNAL } from '../api/messages.ts';

/** Wakes an object's keeper, unless another is on record. Without `mayStart`, only one that is running. */
export async function wakeIfOurs(
  services: Services,
  object: ObjectRef & { uid: string; driver?: KeptObject['status']['driver'] },
  mayStart: boolean,
): Promise<void> {
  const { temporal, taskQueue, installation } = services;
  const [workflowId, { driver }] = [actorId(taskQueue, object), object];
  if (driver && (driver.installationId !== installation.id || driver.workflowId !== workflowId)) return;
  if (mayStart) await wakeKeeper(services, object, SIGNAL.wake);
  else await unlessGone(temporal.workflow.getHandle(workflowId).signal(SIGNAL.wake));
}
