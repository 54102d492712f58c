// What `get`, `delete` and a dry run of `apply` need from the cluster.
import { actorId } from '../../api/ids.ts';
import { type Kind, type ObjectRef, refOf, refText } from '../../api/kinds.ts';
import type { ManagedObject } from '../../api/manifest.ts';
import { QUERY } from '../../api/messages.ts';
import type { NodeReplacement } from '../../api/nodes/replacement.ts';
import type { NodeRollout, RolloutManifest } from '../../api/nodes/rollout.ts';
import { isFinal, MOST_LISTED } from '../../api/status.ts';
import { replacementManifest } from '../../rules/nodes/replacement.ts';
import { tallyFields, tallyOf } from '../../rules/nodes/tally.ts';
import { byName } from '../../rules/text.ts';
import { stateOf, unlessGone, untilClosed } from '../actors.ts';
import { refusal } from '../failures.ts';
import type { Scope } from '../scope.ts';
import { entryFor, readGate } from './gate-store.ts';
import { courseOf } from './opening.ts';
import { deleteRecord, listRecords, readNodes, readRecord, type StoredRecord } from './record-store.ts';

export interface Found {
  object: ManagedObject;
  /** Where to follow it, if this installation drives it. */
  workflowId?: string;
}

export interface Listing {
  items: Found[];
  /** How many more there are than fit one reply. */
  omitted: number;
}

const LARGEST_LISTING_BYTES = 450_000;
const QUERY_PATIENCE_MS = 5000;

/** Undefined when the history has expired, or no worker of its task queue answers. */
function ask<T extends ManagedObject>({ temporal }: Scope, workflowId: string): Promise<T | undefined> {
  const query = (): Promise<T> => temporal.workflow.getHandle(workflowId).query<T>(QUERY.status);
  return temporal.withDeadline(Date.now() + QUERY_PATIENCE_MS, query).catch(() => undefined);
}

async function rolloutOf(scope: Scope, record: StoredRecord): Promise<Found> {
  const { manifest, status, driver, installation } = record;
  if (isFinal(status.phase)) return { object: { ...manifest, status } };
  const workflowId = installation.id === scope.installation.id ? driver.workflowId : undefined;
  const isRunning = workflowId !== undefined && (await stateOf(scope, workflowId)) === 'RUNNING';
  const live = isRunning ? await ask<NodeRollout>(scope, workflowId) : undefined;
  if (live) return { object: live, workflowId };
  const progress = tallyFields(tallyOf(await readNodes(scope.kube, record)));
  const message = `From its record. It is driven by the workflow ${driver.workflowId} of ${installation.name}.`;
  return { object: { ...manifest, status: { ...status, ...progress, message } }, workflowId };
}

async function replacementsOf(scope: Scope, record: StoredRecord, name?: string): Promise<Found[]> {
  const { driver, installation } = record;
  const [nodes, gate] = await Promise.all([readNodes(scope.kube, record), readGate(scope.kube)]);
  const taskQueue = driver.workflowId.slice(0, -`/${refText(driver.rollout)}`.length);
  const describe = async (node: (typeof nodes)[number]): Promise<Found> => {
    const manifest = replacementManifest(driver.rollout, node);
    const isHeld = gate.nodes.some(({ uid, runId }) => uid === node.uid && runId === driver.runId);
    const workflowId =
      installation.id === scope.installation.id ? actorId(taskQueue, refOf(manifest)) : undefined;
    const live = workflowId && (name ?? isHeld) ? await ask<NodeReplacement>(scope, workflowId) : undefined;
    const status = {
      phase: isHeld ? 'InProgress' : 'New',
      ...node.outcome,
      conditions: [],
      waitingFor: [],
    } satisfies NodeReplacement['status'];
    return { object: live ?? { ...manifest, status }, workflowId };
  };
  return Promise.all(nodes.filter(({ replacement }) => replacement === (name ?? replacement)).map(describe));
}

function fitted(found: Found[]): Listing {
  let bytes = 0;
  const sorted = found.toSorted((a, b) => byName(refText(refOf(a.object)), refText(refOf(b.object))));
  const fits = (item: Found, index: number): boolean =>
    (bytes += JSON.stringify(item).length) < LARGEST_LISTING_BYTES || index === 0;
  const items = sorted.slice(0, MOST_LISTED).filter(fits);
  return { items, omitted: found.length - items.length };
}

/** Without a kind, everything that a person started. */
export async function findObjects(
  scope: Scope,
  { kind, name }: { kind?: Kind; name?: string },
): Promise<Listing> {
  if (kind === 'NodeRollout' && name) {
    const record = await readRecord(scope.kube, { kind, name });
    return fitted(record ? [await rolloutOf(scope, record)] : []);
  }
  const records = await listRecords(scope.kube);
  const describe = async (record: StoredRecord): Promise<Found[]> =>
    kind === 'NodeReplacement' ? replacementsOf(scope, record, name) : [await rolloutOf(scope, record)];
  return fitted((await Promise.all(records.map(describe))).flat());
}

/** Throws the refusal that applying the manifest would meet. */
export async function checkApplicable(
  scope: Scope,
  { manifest, again }: { manifest: RolloutManifest; again: boolean },
): Promise<void> {
  const rollout = refOf(manifest);
  await courseOf(scope, { rollout, manifest, again, workflowId: actorId(scope.taskQueue, rollout) });
}

/** Cancels the object's workflow, if it runs, and waits until it has cleaned up. */
export async function stopActor(scope: Scope, ref: ObjectRef): Promise<void> {
  const workflowId = actorId(scope.taskQueue, ref);
  await unlessGone(scope.temporal.workflow.getHandle(workflowId).cancel());
  await untilClosed(scope, workflowId);
}

export async function forgetRollout({ kube }: Scope, ref: ObjectRef): Promise<void> {
  const [record, gate] = await Promise.all([readRecord(kube, ref), readGate(kube)]);
  if (!record) throw refusal(`${refText(ref)} was not found.`);
  const entry = entryFor(gate, ref);
  if (entry)
    throw new Error(
      `${refText(ref)} is still held by the workflow ${entry.workflowId} of ${entry.installation.name}`,
    );
  await deleteRecord(kube, record);
}
