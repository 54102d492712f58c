// A MachineDeployment's sets as its revisions.
import type { KubeObject, Labels } from '../../api/kubernetes.ts';
import { type LabelSelector, matches } from '../../api/labels.ts';
import type { Write } from '../../api/machines/coordination.ts';
import { ANNOTATION, FINALIZER, LABEL, MACHINE_API } from '../../api/machines/names.ts';
import type { DeploymentSpec, StoredSet, Template } from '../../api/machines/pools.ts';
import { OUR_PREFIX } from '../../api/metadata.ts';
import type { Notice } from '../../api/status.ts';
import { mergePatch } from '../patches.ts';
import { type Group, sizeOf } from './groups.ts';
import { isDeleting } from './machine.ts';
import { ownedBy, setName, settingsOf, templateHash, templateKey, withoutHash } from './templates.ts';

type Deployment = KubeObject & { spec: DeploymentSpec };

const CHANGE_CAUSE = 'kubernetes.io/change-cause';
const REVISIONS_REMEMBERED = 100;

/** Starts of the annotations that are about one object, and so are not copied between a deployment and its set. */
const NOT_COPIED = [
  OUR_PREFIX,
  'deployment.kubernetes.io/',
  'kubectl.kubernetes.io/',
  ANNOTATION.triggerDeletion,
  ANNOTATION.unfreeze,
];

function copied({ metadata }: KubeObject): Labels {
  const entries = Object.entries(metadata.annotations ?? {});
  return Object.fromEntries(entries.filter(([key]) => !NOT_COPIED.some((start) => key.startsWith(start))));
}

export function revisionOf({ metadata }: KubeObject): number {
  return parseInt(metadata.annotations?.[ANNOTATION.revision] ?? '') || 0;
}

/** Lowest first, and without those that are being deleted. */
export function byRevision(groups: Group[]): Group[] {
  return groups.filter(({ set }) => !isDeleting(set)).sort((a, b) => revisionOf(a.set) - revisionOf(b.set));
}

/**
 * The set that has the deployment's template. One that someone has deleted is rolled away like any old
 * one. Another controller may have told apart sets that are alike to us, and its choice has the highest revision.
 */
export function currentOf(groups: Group[], { template }: DeploymentSpec): Group | undefined {
  const key = templateKey(template);
  return byRevision(groups.toReversed()).findLast(({ set }) => templateKey(set.spec.template) === key);
}

/** Where `rollbackTo: {revision: 0}` and `undo` go. */
export function previousOf(old: Group[]): Group | undefined {
  return byRevision(old).at(-1);
}

export function nextRevision(old: Group[]): number {
  return 1 + Math.max(0, ...old.map(({ set }) => revisionOf(set)));
}

/** The set for the deployment's template, with no machines yet. Each name that is taken is one more collision. */
export function newSet(
  deployment: Deployment,
  revision: number,
  taken: string[],
  collisionCount: number,
): { write: Write; collisionCount: number } {
  const { template, selector, minReadySeconds } = deployment.spec;
  const hash = templateHash(template, collisionCount);
  const name = setName(deployment.metadata.name, hash);
  if (taken.includes(name)) return newSet(deployment, revision, taken, collisionCount + 1);
  const labels = { ...template.metadata?.labels, [LABEL.hash]: `${hash}` };
  const create = {
    apiVersion: MACHINE_API,
    kind: 'MachineSet',
    metadata: {
      name,
      labels,
      annotations: { ...copied(deployment), [ANNOTATION.revision]: `${revision}` },
      finalizers: [FINALIZER],
      ownerReferences: ownedBy('MachineDeployment', deployment),
    },
    spec: {
      replicas: 0,
      minReadySeconds,
      selector: { ...selector, matchLabels: { ...selector.matchLabels, [LABEL.hash]: `${hash}` } },
      template: { metadata: { ...template.metadata, labels }, spec: template.spec },
    },
  };
  const message = `Created ${name} for revision ${revision}, with the class ${template.spec.class.name}.`;
  const notice: Notice = {
    type: 'Normal',
    reason: 'NewMachineSetCreated',
    message,
    key: `${name} ${revision}`,
  };
  return { write: { kind: 'MachineSet', name, create, notice }, collisionCount };
}

/** Gives the current set the highest revision, and what follows the deployment in place. */
export function currentSetPatch(
  deployment: Deployment,
  set: StoredSet,
  revision: number,
): object | undefined {
  const { annotations = {}, resourceVersion } = set.metadata;
  const earlier = [annotations[ANNOTATION.revisionHistory], annotations[ANNOTATION.revision]].filter(Boolean);
  const renumbered = revisionOf(set) < revision && {
    [ANNOTATION.revision]: `${revision}`,
    [ANNOTATION.revisionHistory]: earlier.join().split(',').slice(-REVISIONS_REMEMBERED).join() || undefined,
  };
  const inPlace = ({ minReadySeconds, template }: StoredSet['spec']): object => ({
    minReadySeconds: minReadySeconds || undefined,
    template: { spec: settingsOf(template?.spec) },
  });
  return mergePatch(
    resourceVersion,
    { metadata: { annotations }, spec: inPlace(set.spec) },
    {
      metadata: { annotations: { ...annotations, ...copied(deployment), ...renumbered } },
      spec: inPlace(deployment.spec),
    },
  );
}

/** A selector that was edited along with the template goes back with it, or the deployment would be invalid. */
function restored(template: Template, selector: LabelSelector, earlier = selector): object {
  const labels = withoutHash(template.metadata?.labels);
  return {
    template: { ...template, metadata: { ...template.metadata, labels } },
    selector: matches(selector, labels)
      ? selector
      : { ...earlier, matchLabels: withoutHash(earlier.matchLabels) },
  };
}

/** Carries out `spec.rollbackTo`, and clears it. */
export function rollbackWrite(deployment: Deployment, groups: Group[]): Write {
  const { metadata, spec } = deployment;
  const wanted = spec.rollbackTo?.revision ?? 0;
  const current = currentOf(groups, spec);
  const set = (
    wanted === 0
      ? previousOf(groups.filter((group) => group !== current))
      : groups.find((group) => revisionOf(group.set) === wanted)
  )?.set;
  const write = (type: Notice['type'], reason: string, message: string, after: object = {}): Write => {
    const { annotations = {}, resourceVersion, name } = metadata;
    const before = { metadata: { annotations }, spec: { template: spec.template, selector: spec.selector } };
    const patch = mergePatch(resourceVersion, before, { ...before, ...after }) as
      { spec?: object } | undefined;
    return {
      kind: 'MachineDeployment',
      name,
      patch: { metadata: { resourceVersion }, ...patch, spec: { ...patch?.spec, rollbackTo: null } },
      notice: { type, reason, message, key: `${metadata.generation}` },
    };
  };
  if (!set?.spec.template) {
    const message = wanted === 0 ? 'There is no previous revision.' : `There is no revision ${wanted}.`;
    return write('Warning', 'DeploymentRollbackRevisionNotFound', message);
  }
  if (set === current?.set)
    return write('Warning', 'DeploymentRollbackTemplateUnchanged', `Revision ${wanted} is the current one.`);
  return write('Normal', 'DeploymentRollback', `Rolled back to revision ${revisionOf(set)}.`, {
    metadata: { annotations: { ...metadata.annotations, [CHANGE_CAUSE]: undefined, ...copied(set) } },
    spec: restored(set.spec.template, spec.selector, set.spec.selector),
  });
}

/** The old sets beyond the limit, lowest revision first, as far as they are empty. */
export function expired(old: Group[], limit = Infinity): Group[] {
  const kept = byRevision(old);
  return kept
    .slice(0, Math.max(0, kept.length - limit))
    .filter((group) => sizeOf(group) === 0 && group.members.length === 0);
}
