// When two templates make the same machines, and the objects that come from one.
import fnv1a from '@sindresorhus/fnv1a';
import type { KubeObject, Labels } from '../../api/kubernetes.ts';
import type { MachineSpec, StoredMachine } from '../../api/machines/machine.ts';
import { ANNOTATION, FINALIZER, LABEL, MACHINE_API } from '../../api/machines/names.ts';
import type { StoredSet, Template } from '../../api/machines/pools.ts';
import { nameSuffix } from '../../api/metadata.ts';
import { canonical } from '../comparing.ts';
import { mergePatch } from '../patches.ts';

export function withoutHash(labels: Labels | undefined): Labels {
  return Object.fromEntries(Object.entries(labels ?? {}).filter(([key]) => key !== LABEL.hash));
}

export function classOf({ spec }: Pick<StoredSet, 'spec'>): string {
  return spec.template?.spec?.class?.name ?? '';
}

/** A change of this replaces machines. Absent and empty are alike, and no hash of another controller's counts. */
export function templateKey(template: Template | undefined): string {
  const { labels, annotations } = template?.metadata ?? {};
  return canonical([template?.spec?.class?.name, withoutHash(labels), annotations ?? {}]);
}

/** FNV-1a, as Gardener's is, though of other bytes. Rules run in workflows, which have no node:crypto. */
export function templateHash(template: Template, collisionCount: number): number {
  return Number(fnv1a(`${templateKey(template)}${collisionCount}`, { size: 32 }));
}

/** `base` is cut so that the name still fits a label's value, as a node's name must. */
function suffixed(base: string, most: number, suffix: string): string {
  return `${base.slice(0, most).replace(/[.-]+$/, '')}-${suffix}`;
}

export function setName(deployment: string, hash: number): string {
  let rest = hash / 2 ** 32;
  const digit = (): number => {
    const value = rest;
    rest = (rest * 27) % 1;
    return value;
  };
  return suffixed(deployment, 51, nameSuffix(digit));
}

export function ownedBy(kind: string, { metadata: { name, uid } }: KubeObject): object[] {
  return [{ apiVersion: MACHINE_API, kind, name, uid, controller: true, blockOwnerDeletion: true }];
}

export function machineFrom(set: StoredSet, random: () => number): { metadata: { name: string } } {
  const { metadata, spec } = set.spec.template ?? {};
  const body = {
    apiVersion: MACHINE_API,
    kind: 'Machine',
    metadata: {
      name: suffixed(set.metadata.name, 57, nameSuffix(random)),
      labels: metadata?.labels,
      annotations: { [ANNOTATION.priority]: '3', ...metadata?.annotations },
      finalizers: [FINALIZER],
      ownerReferences: ownedBy('MachineSet', set),
    },
    spec: { ...spec, providerID: undefined },
  };
  return body;
}

/** Go writes empty mappings and nulls where YAML has nothing. */
function pruned(value: unknown): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value.map(pruned) : undefined;
  if (typeof value !== 'object' || value === null) return value ?? undefined;
  const entries = Object.entries(value)
    .map(([key, part]) => [key, pruned(part)])
    .filter(([, part]) => part !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** What follows a template in place, without a machine being replaced. */
export function settingsOf(spec: Partial<MachineSpec> | undefined): Partial<MachineSpec> {
  return pruned({ ...spec, providerID: undefined }) ?? {};
}

/** The class's name is not among them: the instance was made by the class that the machine names. */
export function settingsPatch({ metadata, spec }: StoredMachine, set: StoredSet): object | undefined {
  const wanted = settingsOf(set.spec.template?.spec);
  return mergePatch(
    metadata.resourceVersion,
    { spec: settingsOf(spec) },
    { spec: { ...wanted, class: { ...wanted.class, name: spec.class?.name } } },
  );
}
