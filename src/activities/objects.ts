// Our objects in the cluster. Only kinds whose CRD is ours are touched.
import { log } from '@temporalio/activity';
import { statusFieldsOf } from '../api/crds.ts';
import { apiVersionOf, crdName, type Kind, KINDS, type ObjectRef, refOf, refText } from '../api/kinds.ts';
import type { ObjectMeta } from '../api/kubernetes.ts';
import { ANNOTATION } from '../api/machines/names.ts';
import type { ManagedObject, Manifest } from '../api/manifest.ts';
import { KEEP_ANNOTATION, type Named, OVERRIDE_ANNOTATION } from '../api/metadata.ts';
import { ANNOTATION as PIVOT_ANNOTATION } from '../api/pivot/names.ts';
import { type Involved, type Notice, timestampOf } from '../api/status.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasStatus, retryOnConflict, unless } from '../kube/errors.ts';
import { EVENTS, type Resource } from '../kube/resources.ts';
import { eventsBetween } from '../rules/events.ts';
import { bodyOf, steers, type StoredObject } from '../rules/objects.ts';
import { mergePatch, patched as withPatch, replacing } from '../rules/patches.ts';
import { canonical } from '../rules/text.ts';
import { refusal } from './failures.ts';
import { derivedName } from './names.ts';
import type { Services } from './scope.ts';

/** People add these with kubectl, and a CI job that applies its file again must not take them away. */
const SET_BY_HAND = [
  KEEP_ANNOTATION,
  OVERRIDE_ANNOTATION,
  ANNOTATION.onDrainTimeout,
  PIVOT_ANNOTATION.approveCommit,
];

/** Fields of a spec that an autoscaler, a provider, a policy or a dependant fills in. A manifest without one leaves it as it is. */
const SET_BY_OTHERS = ['replicas', 'providerID', 'clusters', 'requiredBy'];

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

function changeTo(stored: StoredObject, manifest: Manifest): object | undefined {
  const { labels = {}, annotations = {}, resourceVersion } = stored.metadata;
  const others = Object.entries(annotations).filter(([key]) => !steers(key) || SET_BY_HAND.includes(key));
  const metadata = {
    labels: { ...labels, ...manifest.metadata.labels },
    annotations: { ...Object.fromEntries(others), ...manifest.metadata.annotations },
  };
  const live = Object.entries(stored.spec ?? {}).filter(([field]) => SET_BY_OTHERS.includes(field));
  const spec = 'spec' in manifest ? { ...Object.fromEntries(live), ...manifest.spec } : undefined;
  return mergePatch(
    resourceVersion,
    { metadata: { labels, annotations }, ...bodyOf(stored) },
    { metadata, ...bodyOf(manifest), spec },
  );
}

/** What `storeObject` would leave in the cluster. */
export function asApplied(stored: StoredObject | undefined, manifest: Named<Manifest>): StoredObject {
  if (stored) return withPatch(stored, changeTo(stored, manifest) ?? {});
  const { namespace } = refOf(manifest);
  const atBirth = {
    namespace,
    uid: 'planned',
    resourceVersion: '',
    creationTimestamp: timestampOf(Date.now()),
  };
  return { ...manifest, metadata: { ...manifest.metadata, ...atBirth } };
}

/** Creates the object, with `atBirth` in its metadata, or gives it this spec. Others' labels and annotations stay. */
export function storeObject(
  kube: KubeClient,
  manifest: Named<Manifest>,
  atBirth: object = {},
): Promise<StoredObject> {
  const [resource, ref] = [resourceOf(manifest.kind), refOf(manifest)];
  const write = async (): Promise<StoredObject> => {
    const stored = await kube.find(resource, ref);
    const metadata = { ...manifest.metadata, ...atBirth };
    if (!stored) return kube.create(resource, { namespace: ref.namespace }, { ...manifest, metadata });
    const patch = changeTo(stored, manifest);
    // To Helm, a null among the values takes a default away.
    if (manifest.kind === 'Application' && (patch ?? canonical(stored.spec) !== canonical(manifest.spec)))
      return kube.replace(resource, ref, { ...withPatch(stored, patch ?? {}), spec: manifest.spec });
    return patch ? kube.patch(resource, ref, patch) : stored;
  };
  return retryOnConflict(write).catch((error: unknown) => {
    // Its namespace is missing, or admission objects.
    const isLasting =
      ref.namespace !== undefined && hasStatus(error, 400, 403, 404, 422) && !error.lacksPermission;
    throw isLasting ? refusal(`${refText(ref)} cannot be stored: ${error.serverMessage}.`) : error;
  });
}

/** Events are for people to read, so one that cannot be written holds nothing up. */
export async function emitAbout(
  kube: KubeClient,
  involvedObject: Involved,
  notices: Notice[],
): Promise<void> {
  const { namespace, name, uid } = involvedObject;
  const now = timestampOf(Date.now());
  for (const { key, ...event } of notices) {
    const body = {
      ...event,
      metadata: { name: derivedName(name, `${uid} ${event.reason} ${key}`) },
      involvedObject,
      source: { component: 'theseus' },
      ...{ count: 1, firstTimestamp: now, lastTimestamp: now },
    };
    // Events about cluster-scoped objects live in `default`.
    await kube.create(EVENTS, { namespace: namespace ?? 'default' }, body).catch(() => undefined);
  }
}

export function emitEvents(
  kube: KubeClient,
  kind: Kind,
  { metadata: { namespace, name, uid } }: { metadata: Pick<ObjectMeta, 'namespace' | 'name' | 'uid'> },
  notices: Notice[],
): Promise<void> {
  return emitAbout(kube, { apiVersion: apiVersionOf(kind), kind, namespace, name, uid }, notices);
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
