import { z } from 'zod';
import { fields, nonEmpty } from '../fields.ts';
import { AWS_REGION } from './names.ts';

/** Stands for the image's root device, whatever the image calls it. */
export const ROOT_DEVICE = '/root';

const text = z.string().optional();
const flag = z.boolean().optional();
const count = z.int().min(0).optional();

/** To Gardener an empty string is the same as no value. */
function choice<const Words extends readonly string[]>(
  words: Words,
): z.ZodOptional<z.ZodLiteral<Words[number] | ''>> {
  return z.literal<(Words[number] | '')[]>([...words, ''], `must be one of: ${words.join(', ')}`).optional();
}

const toggle = choice(['enabled', 'disabled']);

const blockDevice = fields({
  deviceName: text,
  ebs: fields({
    deleteOnTermination: flag,
    encrypted: flag,
    iops: count,
    kmsKeyID: text,
    snapshotID: text,
    throughput: z.int().min(1).optional(),
    volumeSize: z.int().min(1).optional(),
    volumeType: choice(['gp2', 'gp3', 'io1', 'io2', 'sc1', 'st1', 'standard']),
  }).optional(),
  noDevice: text,
  virtualName: text,
});

const blockDevices = z.array(blockDevice).refine((devices) => {
  const names = new Set(devices.map(({ deviceName }) => deviceName).filter(Boolean));
  return devices.length < 2 || names.size === devices.length;
}, 'must each have a deviceName of their own');

const networkInterface = fields({
  associatePublicIPAddress: flag,
  deleteOnTermination: flag,
  description: text,
  deviceIndex: count,
  interfaceType: choice(['interface', 'efa', 'efa-only']),
  ipv6AddressCount: count,
  ipv6PrefixCount: count,
  networkCardIndex: count,
  primaryIpv6: flag,
  securityGroupIDs: z.array(nonEmpty).min(1, 'must name a security group'),
  subnetID: nonEmpty,
});

const tags = z
  .record(z.string(), z.string())
  .refine(
    (all) => !Object.keys(all).some((key) => key.startsWith('theseus.dev/')),
    'must have no key that starts with theseus.dev/, because Theseus sets those',
  );

/** The `providerSpec` of a MachineClass with `provider: AWS`, in Gardener's format. */
export const awsSpecSchema = fields({
  apiVersion: text,
  kind: text,
  ami: nonEmpty,
  region: z.string().regex(new RegExp(`^${AWS_REGION}$`), 'must be a region such as eu-west-1'),
  machineType: nonEmpty,
  iam: fields({ arn: text, name: text })
    .refine(({ arn, name }) => !(arn && name), 'must have a name or an arn, not both')
    .optional(),
  blockDevices: blockDevices.optional(),
  networkInterfaces: z.array(networkInterface).min(1, 'must have at least one interface'),
  tags: tags.optional(),
  keyName: text,
  monitoring: flag,
  ebsOptimized: flag,
  srcAndDstChecksEnabled: flag,
  spotPrice: z
    .string()
    .regex(/^(\d*\.?\d+)?$/, 'must be a price such as "0.05", or "" for the on-demand price')
    .optional(),
  instanceMarketOptions: fields({
    marketType: z.enum(['spot', 'capacity-block', 'interruptible-capacity-reservation']),
  }).optional(),
  capacityReservation: fields({
    capacityReservationId: text,
    capacityReservationPreference: choice(['open', 'none', 'capacity-reservations-only']),
    capacityReservationResourceGroupArn: text,
  })
    .refine((given) => Object.values(given).filter(Boolean).length <= 1, 'must have only one of its fields')
    .optional(),
  instanceMetadataOptions: fields({
    httpEndpoint: toggle,
    httpProtocolIpv6: toggle,
    httpPutResponseHopLimit: z.int().min(0).max(64).optional(),
    httpTokens: choice(['required', 'optional']),
  }).optional(),
  // Gardener writes an unset count as null.
  cpuOptions: fields({
    amdSevSnp: toggle,
    coreCount: z.int().min(1).nullish(),
    threadsPerCore: z.int().min(1).max(2).nullish(),
  })
    .refine(
      ({ coreCount, threadsPerCore }) => !coreCount === !threadsPerCore,
      'must have both coreCount and threadsPerCore, or neither',
    )
    .optional(),
  placement: fields({
    affinity: choice(['default', 'host']),
    groupId: text,
    hostId: text,
    partitionNumber: z.int().min(1).optional(),
    tenancy: choice(['default', 'dedicated', 'host']),
  })
    .refine(
      ({ hostId, tenancy }) => !hostId || tenancy === 'host',
      'must have tenancy: host to name a hostId',
    )
    .optional(),
});

export type AwsSpec = z.infer<typeof awsSpecSchema>;

const HTTP_URL = /^https?:\/\/([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?(\/[^\s\p{Cc}?#\\]*)?$/iu;

/** The `providerSpec` of a MachineClass with `provider: Webhook`. Fields besides `url` are the server's. */
export const webhookSpecSchema = z.looseObject({
  url: z.string().regex(HTTP_URL, 'must be an http or https URL with no user, password, query or fragment'),
});

export type WebhookSpec = z.infer<typeof webhookSpecSchema>;
