// Our objects in the cluster. Only kinds whose CRD is ours are touched.
import { createHash } from 'node:crypto';
import { log } from '@temporalio/activity';
import { generate } from 'json-merge-patch';
import { crdName, type Kind, KINDS, type ObjectRef, refOf, refText } from '../api/kinds.ts';
import type { ManagedObject, Manifest } from '../api/manifest.ts';
import { KEEP_ANNOTATION, type Named, OVERRIDE_ANNOTATION } from '../api/metadata.ts';
import { replacementStatusSchema } from '../api/nodes/replacement.ts';
import { rolloutStatusSchema } from '../api/nodes/rollout.ts';
import { timestampOf } from '../api/status.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasStatus, retryOnConflict, unless } from '../kube/errors.ts';
import { EVENTS, type Resource } from '../kube/resources.ts';
import { eventsBetween } from '../rules/events.ts';
import { steers, type StoredObject } from '../rules/objects.ts';
import { canonical } from '../rules/text.ts';
import { refusal } from './failures.ts';
import type { Services } from './scope.ts';

const STATUS_FIELDS = {
  NodeRollout: Object.keys(rolloutStatusSchema.shape),
  NodeReplacement: Object.keys(replacementStatusSchema.shape),
};

/** People add these with kubectl, and a CI job that applies its file again must not take them away. */
const SET_BY_HAND = [KEEP_ANNOTATION, OVERRIDE_ANNOTATION];

export function resourceOf(kind: Kind): Resource<StoredObject> {
  const { group, version, plural } = KINDS[kind];
  return { group, version, plural };
}

export async function isOurs({ watches }: Pick<Services, 'watches'>, kind: Kind): Promise<boolean> {
  return (await watches.crds.current()).get(crdName(kind))?.isEstablished === true;
}

export async function requireOurs(services: Services, kind: Kind): Promise<void> {
  if (await isOurs(services, kind)) return;
  throw refusal(
    `The CRD ${crdName(kind)} is missing, or is another controller's. Install ours: theseus crds all | kubectl apply -f -`,
  );
}

export async function findObject(services: Services, ref: ObjectRef): Promise<StoredObject | undefined> {
  return (await isOurs(services, ref.kind)) ? services.kube.find(resourceOf(ref.kind), ref) : undefined;
}

export async function listObjects(
  services: Services,
  kind: Kind,
  labelSelector?: string,
): Promise<StoredObject[]> {
  return (await isOurs(services, kind)) ? services.kube.list(resourceOf(kind), { labelSelector }) : [];
}

/** Creates the object, or gives it this spec. Others' labels and annotations stay. */
export function storeObject(kube: KubeClient, manifest: Named<Manifest>): Promise<StoredObject> {
  const [resource, ref] = [resourceOf(manifest.kind), refOf(manifest)];
  return retryOnConflict(async () => {
    const stored = await kube.find(resource, ref);
    if (!stored) return kube.create(resource, { namespace: ref.namespace }, manifest);
    const { labels = {}, annotations = {}, resourceVersion } = stored.metadata;
    const others = Object.fromEntries(
      Object.entries(annotations).filter(([key]) => !steers(key) || SET_BY_HAND.includes(key)),
    );
    const metadata = {
      labels: { ...labels, ...manifest.metadata.labels },
      annotations: { ...others, ...manifest.metadata.annotations },
    };
    const patch = generate<object>(
      { metadata: { labels, annotations }, spec: stored.spec },
      { metadata, spec: manifest.spec },
    ) as { metadata?: object } | undefined;
    return patch
      ? kube.patch(resource, ref, { ...patch, metadata: { ...patch.metadata, resourceVersion } })
      : stored;
  });
}

/** Events are for people to read, so one that cannot be written holds nothing up. */
async function emitEvents(
  kube: KubeClient,
  stored: StoredObject,
  object: ManagedObject,
  before?: ManagedObject,
): Promise<void> {
  const {
    apiVersion,
    kind,
    metadata: { name, uid },
  } = stored;
  const now = timestampOf(Date.now());
  for (const { key, ...event } of eventsBetween(before, object)) {
    const suffix = createHash('sha256').update(`${uid} ${key}`).digest('hex').slice(0, 16);
    const metadata = { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${suffix}` };
    const body = {
      ...event,
      metadata,
      involvedObject: { apiVersion, kind, name, uid },
      source: { component: 'theseus' },
    };
    // Events about cluster-scoped objects live in `default`.
    await kube
      .create(
        EVENTS,
        { namespace: 'default' },
        { ...body, count: 1, firstTimestamp: now, lastTimestamp: now },
      )
      .catch(() => undefined);
  }
}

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
  const changed = STATUS_FIELDS[object.kind].filter(
    (field) => !then || canonical(now?.[field]) !== canonical(then[field]),
  );
  if (changed.length === 0) return true;
  const resource = resourceOf(object.kind);
  const patched = await retryOnConflict(async () => {
    const current = uid ? await kube.find(resource, refOf(object)) : undefined;
    if (uid && current?.metadata.uid !== uid) return undefined;
    if (resourceVersion && current?.metadata.resourceVersion !== resourceVersion) return undefined;
    const status = Object.fromEntries(changed.map((field) => [field, now?.[field] ?? null]));
    const metadata = { resourceVersion: current?.metadata.resourceVersion };
    return unless(
      kube.patch(resource, { ...refOf(object), subresource: 'status' }, { metadata, status }),
      404,
    );
  });
  if (patched) await emitEvents(kube, patched, object, before);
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
