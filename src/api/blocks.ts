import { z } from 'zod';
import { fields } from './fields.ts';
import { namespacedMetadata } from './metadata-schema.ts';
import type { Named } from './metadata.ts';

/** A block in this namespace applies everywhere, cluster-scoped kinds included. */
export const GLOBAL_BLOCK_NAMESPACE = 'rollout-blocks-global';

export const blockSpecSchema = fields({
  message: z.string().describe('Why rollouts are blocked.'),
  author: fields({ type: z.string(), name: z.string() }),
});

export const blockSchema = fields({
  apiVersion: z.literal('shipper.booking.com/v1alpha1'),
  kind: z.literal('RolloutBlock'),
  metadata: namespacedMetadata(),
  spec: blockSpecSchema,
});

export const blockStatusSchema = z.object({
  overrides: z.object({ application: z.string(), release: z.string() }).partial().optional(),
});

export type RolloutBlock = Named<z.infer<typeof blockSchema>>;
