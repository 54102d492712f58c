import { z } from 'zod';
import { fields, labelKey, labelValue, namespaceName, objectName, suggest } from './fields.ts';
import type { Labels } from './kubernetes.ts';
import { explain } from './problems.ts';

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

/** The annotations of ours that a kind may carry, each with the schema of its value. */
type Annotations = Record<string, z.ZodType<string>>;

export const BOOLEAN = z.enum(['true', 'false']);

function annotationsSchema(known: Annotations): z.ZodType<Labels> {
  const names = Object.keys(known);
  return z.record(labelKey, z.string()).superRefine((given, context) => {
    for (const [key, value] of Object.entries(given).filter(([name]) => name.startsWith(OUR_PREFIX))) {
      const refuse = (message: string): void => context.addIssue({ code: 'custom', path: [key], message });
      if (key === ROLLOUT_ANNOTATION) {
        refuse('marks a NodeReplacement that a rollout made. Apply that rollout instead');
      } else if (!names.includes(key)) {
        refuse(
          `is not a known annotation. ${names.length > 0 ? suggest(key, names) : 'This kind takes none.'}`,
        );
      } else {
        for (const { message } of known[key]?.safeParse(value, { error: explain }).error?.issues ?? [])
          refuse(message);
      }
    }
  });
}

const ignored = z.unknown().optional();

const metadataShape = {
  name: objectName.optional(),
  generateName: z
    .string()
    .refine((prefix) => objectName.safeParse(`${prefix}xxxxx`).success, 'must be the start of a valid name')
    .optional(),
  labels: z.record(labelKey, labelValue).nullish(),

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
};

type Given = z.infer<z.ZodObject<typeof metadataShape>> & { annotations?: Labels | null };

function metadataFields(known: Annotations): z.ZodType<Given> {
  return fields({ ...metadataShape, annotations: annotationsSchema(known).nullish() }).refine(
    (metadata) => metadata.name ?? metadata.generateName,
    'needs a name or a generateName',
  );
}

function desired({ name, generateName, labels, annotations }: Given): Metadata {
  const kept = Object.entries(annotations ?? {}).filter(([key]) => !key.startsWith('kubectl.kubernetes.io/'));
  return {
    ...(name && { name }),
    ...(generateName && { generateName }),
    ...(labels ? { labels } : {}),
    ...(kept.length > 0 ? { annotations: Object.fromEntries(kept) } : {}),
  };
}

/** As with kubectl, a namespace on a cluster-scoped kind means nothing. */
export const metadataSchema = metadataFields({
  [PACE_ANNOTATION]: BOOLEAN,
  [POOL_ANNOTATION]: z.string(),
  [KEEP_ANNOTATION]: BOOLEAN,
}).transform(desired);

export function namespacedMetadata(known: Annotations = {}): z.ZodType<Metadata> {
  return metadataFields(known).transform((given): Metadata => ({
    ...desired(given),
    ...(given.namespace && { namespace: given.namespace }),
  }));
}

export interface Metadata {
  name?: string;
  namespace?: string;
  generateName?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

export type Named<T extends { metadata: Metadata }> = T & { metadata: { name: string } };

/** Five characters of the API server's alphabet, which cannot spell words. `random` gives 0 up to 1. */
export function nameSuffix(random: () => number = Math.random): string {
  const alphabet = 'bcdfghjklmnpqrstvwxz2456789';
  return Array.from({ length: 5 }, () => alphabet.charAt(random() * alphabet.length)).join('');
}

/** Resolves `generateName`. */
export function named<T extends { metadata: Metadata }>(manifest: T): Named<T> {
  const { metadata } = manifest;
  return {
    ...manifest,
    metadata: { ...metadata, name: metadata.name ?? `${metadata.generateName}${nameSuffix()}` },
  };
}
