// The names and labels that Karmada would give, so that its copies count as ours.
import fnv1a from '@sindresorhus/fnv1a';
import type { StoredBinding, TemplateRef } from '../../api/bindings/binding.ts';
import type { Subject } from '../../api/bindings/coordination.ts';
import { ANNOTATION, LABEL, POLICY_LABELS } from '../../api/bindings/names.ts';
import type { Work } from '../../api/bindings/work.ts';
import { type ObjectRef, refOf, refText } from '../../api/kinds.ts';
import type { KubeObject, Labels } from '../../api/kubernetes.ts';
import { isManagedByUs, NAME_ALPHABET } from '../../api/metadata.ts';
import { addressText, keyOf, kindOf } from '../foreign.ts';

const SPACE_PREFIX = 'karmada-es-';
const LONGEST_LABEL = 63;

/** Karmada spells each decimal digit in the alphabet of generated names. */
function hashOf(text: string): string {
  const digits = fnv1a(text, { size: 32 }).toString();
  return digits.replace(/\d/g, (digit) => NAME_ALPHABET.charAt(digit.charCodeAt(0) % NAME_ALPHABET.length));
}

/** As much of `text` as can start a name, in at most `most` characters. */
function stem(text: string, most: number): string {
  const legal = text.toLowerCase().replace(/[^a-z0-9-]+/g, '.');
  return (
    legal
      .replace(/[.-]*\.[.-]*/g, '.')
      .slice(0, most)
      .replace(/^[.-]+|[.-]+$/g, '') || 'x'
  );
}

export function workName({ kind, namespace, name }: TemplateRef): string {
  return `${stem(name, 52)}-${hashOf([namespace, name, kind].filter(Boolean).join('-').toLowerCase())}`;
}

export function executionSpace(cluster: string): string {
  const name = SPACE_PREFIX + cluster;
  if (name.length <= LONGEST_LABEL && !name.includes('.')) return name;
  return `${stem(name, 52).replaceAll('.', '-')}-${hashOf(cluster)}`;
}

export function clusterOf({ metadata: { namespace = '', annotations } }: Work): string | undefined {
  const cluster = annotations?.[ANNOTATION.cluster] ?? namespace.slice(SPACE_PREFIX.length);
  return executionSpace(cluster) === namespace ? cluster : undefined;
}

/** The binding that is made for a template. */
export function bindingFor({ kind, namespace, name }: TemplateRef): ObjectRef {
  const stemmed = stem(`${name}-${kind}`, 240);
  const own = `${name}-${kind}`.length <= 240 ? stemmed : `${stemmed}-${hashOf(name + kind)}`;
  return namespace
    ? { kind: 'ResourceBinding', namespace, name: own }
    : { kind: 'ClusterResourceBinding', name: own };
}

export function templateOf({ metadata, spec }: Pick<StoredBinding, 'metadata' | 'spec'>): TemplateRef {
  const { apiVersion, kind, name } = spec.resource;
  return { apiVersion, kind, namespace: metadata.namespace, name };
}

/** The same in every version of its API. */
export function templateKey(resource: TemplateRef): string {
  return keyOf({ ...resource, kind: kindOf(resource) });
}

export function templateText(resource: TemplateRef): string {
  return addressText(resource);
}

export function subjectOf(binding: StoredBinding): Subject {
  const policyLabels = Object.entries(binding.metadata.labels ?? {}).filter(([key]) =>
    POLICY_LABELS.some((label) => label === key),
  );
  return {
    ref: refOf(binding),
    resource: templateOf(binding),
    policyLabels: Object.fromEntries(policyLabels),
  };
}

export function policyLabelsOf({ namespace, name }: ObjectRef): Labels {
  return namespace
    ? { [LABEL.policyNamespace]: namespace, [LABEL.policyName]: name }
    : { [LABEL.clusterPolicyName]: name };
}

export function policyOf({ metadata: { namespace, labels = {} } }: KubeObject): ObjectRef | undefined {
  const [own, global] = [labels[LABEL.policyName], labels[LABEL.clusterPolicyName]];
  if (own && namespace) return { kind: 'PropagationPolicy', namespace, name: own };
  return global ? { kind: 'ClusterPropagationPolicy', name: global } : undefined;
}

/**
 * A policy or a dependant has made it, so its spec is ours to fill in, and it goes when its purpose does.
 * One that Karmada made is owned by its template.
 */
export function isDerived({
  metadata: { labels, ownerReferences = [] },
  spec: { resource },
}: Pick<StoredBinding, 'metadata' | 'spec'>): boolean {
  return (
    isManagedByUs(labels) ||
    ownerReferences.some(({ kind, name }) => kind === resource.kind && name === resource.name)
  );
}

/** What a Work and its copy both carry. The binding's name is an annotation too, since it may not fit a label. */
export function marksOf(
  { ref: { namespace, name }, resource, policyLabels }: Subject,
  cluster: string,
): Record<'labels' | 'annotations', Labels> {
  const annotations: Labels = namespace
    ? { [LABEL.bindingNamespace]: namespace, [LABEL.bindingName]: name }
    : { [LABEL.clusterBindingName]: name };
  const labels = {
    ...policyLabels,
    ...Object.fromEntries(Object.entries(annotations).filter(([, value]) => value.length <= LONGEST_LABEL)),
    [namespace ? LABEL.bindingKey : LABEL.clusterBindingKey]: hashOf(
      [namespace, name].filter(Boolean).join('-'),
    ),
    [LABEL.workNamespace]: executionSpace(cluster),
    [LABEL.workName]: workName(resource),
  };
  return { labels, annotations };
}

export function isWorkOf(work: Work, { ref }: Subject): boolean {
  return refText(bindingOf(work)) === refText(ref);
}

/** The binding that a Work or a copy belongs to. */
export function bindingOf({ metadata: { annotations = {} } }: KubeObject): ObjectRef {
  const name = annotations[LABEL.bindingName];
  return name
    ? { kind: 'ResourceBinding', namespace: annotations[LABEL.bindingNamespace], name }
    : { kind: 'ClusterResourceBinding', name: annotations[LABEL.clusterBindingName] ?? '' };
}
