// CRDs and JSON Schemas, generated from the zod schemas.
import { z } from 'zod';
import { blockSchema, blockSpecSchema, blockStatusSchema } from './blocks.ts';
import { crdName, type Kind, KINDS } from './kinds.ts';
import { MANAGED_BY } from './metadata.ts';
import {
  nodeReplacementSpecSchema,
  replacementSchema,
  replacementStatusSchema,
} from './nodes/replacement.ts';
import { rolloutSchema, rolloutSpecSchema, rolloutStatusSchema } from './nodes/rollout.ts';

type Column = [name: string, type: string, jsonPath: string, priority?: number];
type JsonSchema = z.core.JSONSchema.JSONSchema;

const PHASE: Column = ['Phase', 'string', '.status.phase'];
const COMPLETED: Column = ['Completed', 'date', '.status.completionTimestamp'];
const AGE: Column = ['Age', 'date', '.metadata.creationTimestamp'];
const WAITING: Column = ['Waiting for', 'string', '.status.waitingFor[0].reason'];

const DEFINITIONS: Record<
  Kind,
  { manifest: z.ZodType; spec: z.ZodType; status: z.ZodObject; columns: Column[] }
> = {
  NodeRollout: {
    manifest: rolloutSchema,
    spec: rolloutSpecSchema,
    status: rolloutStatusSchema,
    columns: [
      ['Replacements created', 'integer', '.status.replacementsCreatedCount'],
      ['Replacements completed', 'integer', '.status.replacementsCompletedCount'],
      ...[PHASE, COMPLETED, AGE, WAITING],
    ],
  },
  NodeReplacement: {
    manifest: replacementSchema,
    spec: nodeReplacementSpecSchema,
    status: replacementStatusSchema,
    columns: [
      ['Node Pods', 'integer', '.status.nodePodsCount'],
      ['Ignored Pods', 'integer', '.status.ignoredPodsCount'],
      ['Evicted Pods', 'integer', '.status.evictedPodsCount'],
      ['Failed Pods', 'integer', '.status.failedPodsCount'],
      PHASE,
      ['Priority', 'integer', '.spec.replacement.priority', 1],
      COMPLETED,
      ['Owners', 'string', '.metadata.ownerReferences[*].name', 1],
      ...[AGE, WAITING],
    ],
  },
  RolloutBlock: {
    manifest: blockSchema,
    spec: blockSpecSchema,
    status: blockStatusSchema,
    columns: [
      ['Message', 'string', '.spec.message'],
      ['Author Type', 'string', '.spec.author.type', 1],
      ['Author Name', 'string', '.spec.author.name', 1],
      ['Overriding Applications', 'string', '.status.overrides.application', 1],
      ['Overriding Releases', 'string', '.status.overrides.release', 1],
      AGE,
    ],
  },
};

/** The kinds that each job stores. Blocks freeze every job. */
export const JOB_KINDS = new Map<string, Kind[]>([
  ['nodes', ['NodeRollout', 'NodeReplacement', 'RolloutBlock']],
]);

/**
 * Types alone, as a structural schema. The worker checks the rest and says why in a condition.
 * `keepsUnknown` stops the API server from silently pruning a misspelt or empty term of a selector,
 * which would select more nodes than were meant.
 */
function structural(schema: JsonSchema, keepsUnknown: boolean): object {
  const {
    type,
    description,
    properties,
    items,
    additionalProperties,
    anyOf,
    required,
    enum: values,
  } = schema;
  const within = (part: unknown): object => ({
    ...structural(part as JsonSchema, keepsUnknown),
    ...(keepsUnknown && { nullable: true }),
  });
  if (anyOf) return { description, 'x-kubernetes-int-or-string': true };
  if (type === 'array') return { type, description, items: within(items) };
  if (type !== 'object') return { type, description, enum: keepsUnknown ? values : undefined };
  if (!properties) return { type, description, additionalProperties: within(additionalProperties) };
  return {
    type,
    description,
    properties: Object.fromEntries(Object.entries(properties).map(([name, part]) => [name, within(part)])),
    ...(keepsUnknown && { required, 'x-kubernetes-preserve-unknown-fields': true }),
  };
}

export function crdOf(kind: Kind): object {
  const { group, version, plural, shortNames, namespaced } = KINDS[kind];
  const { spec, status, columns } = DEFINITIONS[kind];
  const properties = {
    apiVersion: { type: 'string' },
    kind: { type: 'string' },
    metadata: { type: 'object' },
    spec: structural(z.toJSONSchema(spec, { io: 'input' }), true),
    status: {
      ...structural(z.toJSONSchema(status), false),
      ...('phase' in status.shape && { default: { phase: 'New' } }),
    },
  };
  const served = {
    name: version,
    served: true,
    storage: true,
    schema: { openAPIV3Schema: { type: 'object', required: ['spec'], properties } },
    subresources: { status: {} },
    additionalPrinterColumns: columns.map(([name, type, jsonPath, priority]) => ({
      name,
      type,
      jsonPath,
      priority,
    })),
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: crdName(kind), labels: MANAGED_BY },
    spec: {
      group,
      scope: namespaced ? 'Namespaced' : 'Cluster',
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), shortNames },
      versions: [served],
    },
  };
}

/** For editors. */
export function jsonSchemaOf(kind: Kind): object {
  const schema = z.toJSONSchema(DEFINITIONS[kind].manifest, { io: 'input', target: 'draft-7' });
  return { title: kind, ...schema, properties: { ...schema.properties, status: { type: 'object' } } };
}
