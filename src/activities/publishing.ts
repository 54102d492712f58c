// Writes the status of our objects.
import { log } from '@temporalio/activity';
import { statusFieldsOf } from '../api/crds.ts';
import { refOf, refText } from '../api/kinds.ts';
import type { ManagedObject } from '../api/manifest.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasStatus, retryOnConflict, unless } from '../kube/errors.ts';
import { canonical } from '../rules/comparing.ts';
import { eventsBetween } from '../rules/events.ts';
import { replacing } from '../rules/patches.ts';
import { emitEvents } from './events.ts';
import { resourceOf } from './objects.ts';

export interface Publication {
  object: ManagedObject;
  /** What was last published, so that only the difference is sent. */
  before?: ManagedObject;
  /** Another object under the same name is left alone. */
  uid?: string;
  /** With `uid`: an object that has changed since is left alone too. */
  resourceVersion?: string;
}

/** False if the object is gone. */
export async function writeStatus(
  kube: KubeClient,
  { object, before, uid, resourceVersion }: Publication,
): Promise<boolean> {
  const [now, then] = [object.status, before?.status] as (Record<string, unknown> | undefined)[];
  const changed = statusFieldsOf(object.kind).filter(
    (field) => !then || canonical(now?.[field]) !== canonical(then[field]),
  );
  if (changed.length === 0) return true;
  const resource = resourceOf(object.kind);
  const patched = await retryOnConflict(async () => {
    const current = uid ? await kube.find(resource, refOf(object)) : undefined;
    if (uid && current?.metadata.uid !== uid) return undefined;
    if (resourceVersion && current?.metadata.resourceVersion !== resourceVersion) return undefined;
    const old = (current?.status as typeof then) ?? then;
    const status = Object.fromEntries(changed.map((field) => [field, replacing(old?.[field], now?.[field])]));
    const metadata = { resourceVersion: current?.metadata.resourceVersion };
    return unless(
      kube.patch(resource, { ...refOf(object), subresource: 'status' }, { metadata, status }),
      404,
    );
  });
  if (patched) await emitEvents(kube, object.kind, patched, eventsBetween(before, object));
  return patched !== undefined;
}

/** `writeStatus` for a rollout under way, whose progress and clean-up a refused status must not hold up. */
export async function offerStatus(kube: KubeClient, publication: Publication): Promise<boolean> {
  try {
    return await writeStatus(kube, publication);
  } catch (error) {
    if (!hasStatus(error, 400, 403, 422)) throw error;
    // An API server that has just started refuses everything for a moment; this throws then.
    await kube.getText('/readyz');
    log.warn('the status of an object was refused', {
      object: refText(refOf(publication.object)),
      reason: error.message,
    });
    return true;
  }
}
