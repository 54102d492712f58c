// What Kanod's API page does not say. Every default here is inferred, and one ConfigMap overrides them.
import { z } from 'zod';
import { fields, labelKey, namespaceName, objectName } from '../fields.ts';
import { CAPI } from './names.ts';

export const PROFILE = { name: 'theseus-kanod-profile', key: 'profile.yaml' };

const pattern = z.string().includes('{name}', 'must contain {name}');
const fieldPath = z
  .string()
  .regex(/^spec(\.[A-Za-z][\w-]*)+$/, 'must be a path such as spec.ironic.interface');

function kindShape(kind: string, group: string): Record<'kind' | 'group', z.ZodDefault<z.ZodString>> {
  return { kind: z.string().default(kind), group: objectName.default(group) };
}

function pausable(kind: string, group: string): z.ZodType<{ kind: string; group: string; pause: string }> {
  return fields({ ...kindShape(kind, group), pause: labelKey.default(CAPI.paused) }).prefault({});
}

export const profileSchema = fields({
  tenantNamespace: pattern.default('{name}-{namespace}'),
  argocd: fields({
    namespace: namespaceName.default('argocd'),
    plugin: z.string().default('kanod'),
    application: pattern.default('{namespace}-{name}'),
    prune: z.boolean().default(false),
  }).prefault({}),
  operator: fields({
    manifests: objectName.default('kanod-operator'),
    ...kindShape('Kanod', 'config.kanod.io'),
    interfaceField: fieldPath.default('spec.ironic.interface'),
    configMapFields: z.array(fieldPath).default(['spec.configName']),
    secretFields: z.array(fieldPath).default([]),
  }).prefault({}),
  bareMetalPool: pausable('BareMetalPool', 'bmp.kanod.io'),
  byoHostPool: pausable('ByoHostPool', 'byohp.kanod.io'),
  network: pausable('Network', 'network.kanod.io'),
  dhcpConfig: pausable('DhcpConfig', 'network.kanod.io'),
  metal3: fields({
    namespace: namespaceName.default('baremetal-operator-system'),
    ironic: objectName.default('baremetal-operator-ironic'),
    operator: objectName.default('baremetal-operator-controller-manager'),
    restartIronic: z.boolean().default(true),
  }).prefault({}),
});

export type Profile = z.infer<typeof profileSchema>;
