import { z } from 'zod';
import { fields, labelKey, labelValue, namespaceName, objectName, suggest } from './fields.ts';

export const OUR_PREFIX = 'theseus.dev/';
export const MANAGED_BY = { 'app.kubernetes.io/managed-by': 'theseus' } as const;

export const PACE_ANNOTATION = 'theseus.dev/pace-evictions';
export const POOL_ANNOTATION = 'theseus.dev/pool-label';
export const KEEP_ANNOTATION = 'theseus.dev/keep';
export const OVERRIDE_ANNOTATION = 'shipper.booking.com/rollout-block.override';
/** On a NodeReplacement that a rollout made: that rollout, as `noderollout/kernel`. */
export const ROLLOUT_ANNOTATION = 'theseus.dev/rollout';

/** On the same: which of that rollout's selections it belongs to. */
export const SELECTION_LABEL = 'theseus.dev/selection';

/** The annotations of ours that a manifest may carry, with their values where those are fixed. */
const MANIFEST_ANNOTATIONS: Record<string, readonly string[] | undefined> = {
  [PACE_ANNOTATION]: ['true', 'false'],
  [POOL_ANNOTATION]: undefined,
  [KEEP_ANNOTATION]: ['true', 'false'],
};

const annotations = z.record(labelKey, z.string()).superRefine((given, context) => {
  for (const [key, value] of Object.entries(given).filter(([name]) => name.startsWith(OUR_PREFIX))) {
    const refuse = (message: string): void => context.addIssue({ code: 'custom', path: [key], message });
    const values = MANIFEST_ANNOTATIONS[key];
    if (key === ROLLOUT_ANNOTATION) {
      refuse('marks a NodeReplacement that a rollout made. Apply that rollout instead');
    } else if (!(key in MANIFEST_ANNOTATIONS)) {
      refuse(`is not a known annotation. ${suggest(key, Object.keys(MANIFEST_ANNOTATIONS))}`);
    } else if (values && !values.includes(value)) {
      refuse(`cannot be ${JSON.stringify(value)}. ${suggest(value, values)}`);
    }
  }
});

const ignored = z.unknown().optional();

const metadataFields = fields({
  name: objectName.optional(),
  generateName: z
    .string()
    .refine((prefix) => objectName.safeParse(`${prefix}xxxxx`).success, 'must be the start of a valid name')
    .optional(),
  labels: z.record(labelKey, labelValue).nullish(),
  annotations: annotations.nullish(),
  namespace: namespaceName.or(z.literal('')).nullish(),
  // What `kubectl get -o yaml` adds.
  uid: ignored,
  resourceVersion: ignored,
  generation: ignored,
  creationTimestamp: ignored,
  deletionTimestamp: ignored,
  deletionGracePeriodSeconds: ignored,
  managedFields: ignored,
  ownerReferences: ignored,
  finalizers: ignored,
  selfLink: ignored,
}).refine((metadata) => metadata.name ?? metadata.generateName, 'needs a name or a generateName');

function desired({ name, generateName, labels, annotations }: z.infer<typeof metadataFields>): Metadata {
  const kept = Object.entries(annotations ?? {}).filter(([key]) => !key.startsWith('kubectl.kubernetes.io/'));
  return {
    ...(name && { name }),
    ...(generateName && { generateName }),
    ...(labels ? { labels } : {}),
    ...(kept.length > 0 ? { annotations: Object.fromEntries(kept) } : {}),
  };
}

/** As with kubectl, a namespace on a cluster-scoped kind means nothing. */
export const metadataSchema = metadataFields.transform(desired);

export const namespacedMetadataSchema = metadataFields.transform((given): Metadata => ({
  ...desired(given),
  ...(given.namespace && { namespace: given.namespace }),
}));

export interface Metadata {
  name?: string;
  namespace?: string;
  generateName?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

export type Named<T extends { metadata: Metadata }> = T & { metadata: { name: string } };

/** Resolves `generateName`, with the API server's alphabet, which cannot spell words. */
export function named<T extends { metadata: Metadata }>(manifest: T): Named<T> {
  const { metadata } = manifest;
  const alphabet = 'bcdfghjklmnpqrstvwxz2456789';
  const suffix = (): string =>
    Array.from({ length: 5 }, () => alphabet.charAt(Math.random() * alphabet.length)).join('');
  return {
    ...manifest,
    metadata: { ...metadata, name: metadata.name ?? `${metadata.generateName}${suffix()}` },
  };
}
