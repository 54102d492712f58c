import { z } from 'zod';
import { fields, namespaceName, objectName } from '../fields.ts';
import { namespacedMetadata } from '../metadata-schema.ts';
import type { Named } from '../metadata.ts';
import { MACHINE_API } from './names.ts';
import { awsSpecSchema, webhookSpecSchema } from './provider-specs.ts';

const secretRef = fields({ name: objectName, namespace: namespaceName.optional() });
const anyMapping = z.record(z.string(), z.unknown());

/** A MachineClass has no `spec`: these stand beside its metadata. */
export const classShape = {
  provider: z.enum(['AWS', 'Webhook']),
  providerSpec: anyMapping.describe("The provider's own settings."),
  secretRef: secretRef.optional().describe('A Secret with userData, and perhaps credentials.'),
  credentialsSecretRef: secretRef.optional().describe('A Secret whose keys override those of secretRef.'),
  nodeTemplate: anyMapping.optional().describe('For the cluster autoscaler. Theseus does not read it.'),
};

const common = {
  apiVersion: z.literal(MACHINE_API),
  kind: z.literal('MachineClass'),
  metadata: namespacedMetadata(),
  ...classShape,
};

export const classSchema = z.discriminatedUnion(
  'provider',
  [
    fields({ ...common, provider: z.literal('AWS'), providerSpec: awsSpecSchema, secretRef }),
    fields({ ...common, provider: z.literal('Webhook'), providerSpec: webhookSpecSchema }),
  ],
  'must be AWS or Webhook',
);

export type MachineClass = Named<z.infer<typeof classSchema>>;
