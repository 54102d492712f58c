import { type ObjectRef, refText } from '../../api/kinds.ts';
import { FAILURE } from '../../api/messages.ts';
import type { Driver, SelectedNode } from '../../api/nodes/coordination.ts';
import type { RolloutManifest, RolloutStatus } from '../../api/nodes/rollout.ts';
import { withDefaults } from '../../api/nodes/strategy.ts';
import { missingPermissions } from '../../kube/access.ts';
import type { Gate } from '../../rules/nodes/gate.ts';
import { sameSelection, selectionProblem, selectNodes } from '../../rules/nodes/selection.ts';
import { openingConditions, type Tally, tallyFields, tallyOf } from '../../rules/nodes/tally.ts';
import { counted } from '../../rules/text.ts';
import { refusal } from '../failures.ts';
import type { Scope } from '../scope.ts';
import { changeGate, entryFor, readGate } from './gate-store.ts';
import { listNodes } from './node-edits.ts';
import { permissionsFor } from './permissions.ts';
import {
  deletePages,
  readNodes,
  readRecord,
  type StoredRecord,
  writeOutcomes,
  writeRecord,
  writeSelection,
} from './record-store.ts';

export interface OpeningRequest {
  rollout: ObjectRef;
  manifest: RolloutManifest;
  again: boolean;
}

/** What applying a manifest comes to, given what the cluster remembers of it. */
export type Course =
  | { kind: 'fresh'; nodes: SelectedNode[]; replacing?: StoredRecord }
  | { kind: 'remainder' | 'completed'; record: StoredRecord };

export type Opening =
  | { alreadyCompleted: RolloutStatus }
  | {
      selection: string;
      startedAt: number;
      tally: Tally;
      conditions: RolloutStatus['conditions'];
      isRetry: boolean;
    };

function refuseOtherDrivers(scope: Scope, gate: Gate, rollout: ObjectRef, workflowId: string): void {
  const entry = entryFor(gate, rollout);
  if (!entry || (entry.installation.id === scope.installation.id && entry.workflowId === workflowId)) return;
  throw refusal(
    `${refText(rollout)} is driven by the workflow ${entry.workflowId} of ${entry.installation.name}. ` +
      'Apply it there. If that installation is gone for good, run "theseus unlock NODE" on its nodes.',
  );
}

/** Writes nothing. Throws the refusal that `openRollout` would. */
export async function courseOf(
  scope: Scope,
  request: OpeningRequest & { workflowId: string; runId?: string },
): Promise<Course> {
  const { kube } = scope;
  const { rollout, manifest, again } = request;
  const missing = await missingPermissions(kube, permissionsFor(withDefaults(manifest.spec.strategy)));
  if (missing.length > 0) throw refusal(`The worker is missing permission to: ${missing.join(', ')}.`);

  const [gate, record] = await Promise.all([readGate(kube), readRecord(kube, rollout)]);
  refuseOtherDrivers(scope, gate, rollout, request.workflowId);
  const isOurOwn = record?.driver.runId === request.runId && record?.status.phase === 'InProgress';
  if (record && (!again || isOurOwn)) {
    if (record.status.phase === 'Completed') return { kind: 'completed', record };
    if (sameSelection(record.manifest.spec, manifest.spec)) return { kind: 'remainder', record };
    const message = `${refText(rollout)} is unfinished, and selected its nodes differently.`;
    throw refusal(
      `${message} Restore that selection to finish it, or start afresh with --again.`,
      FAILURE.invalid,
    );
  }
  const nodes = selectNodes(manifest.spec, await listNodes(kube));
  const problem = selectionProblem(manifest.spec, nodes);
  if (problem) throw refusal(problem, FAILURE.invalid);
  return { kind: 'fresh', nodes, replacing: record };
}

export async function completedStatus(
  { kube }: Scope,
  record: StoredRecord,
  manifest: RolloutManifest,
): Promise<RolloutStatus> {
  const handled = new Set((await readNodes(kube, record)).map(({ uid }) => uid));
  const unhandled = selectNodes(manifest.spec, await listNodes(kube)).filter(({ uid }) => !handled.has(uid));
  const message =
    `Already completed at ${record.status.completionTimestamp}. It never handled ` +
    `${counted(unhandled.length, 'matching node')}. To start afresh, apply it with --again.`;
  return { ...record.status, message };
}

/** The entry is the lock on the rollout's name, and what lets a terminated rollout be cleaned up. */
async function enrol(scope: Scope, driver: Driver): Promise<void> {
  await changeGate(scope.kube, (gate) => {
    refuseOtherDrivers(scope, gate, driver.rollout, driver.workflowId);
    const entry = entryFor(gate, driver.rollout);
    if (entry?.runId === driver.runId) return { gate };
    if (entry) throw new Error(`the last run of ${refText(driver.rollout)} is still being cleaned up`);
    return {
      gate: {
        ...gate,
        rollouts: [...gate.rollouts, { ...driver, installation: scope.installation, stamp: 0 }],
      },
    };
  });
}

/** Selects the nodes once and records them, or takes up the recorded ones. */
export async function openRollout(
  scope: Scope,
  request: Omit<OpeningRequest, 'rollout'> & { driver: Driver },
): Promise<Opening> {
  const { kube, installation, watches } = scope;
  const { driver, manifest } = request;
  const course = await courseOf(scope, { ...request, ...driver });
  if (course.kind === 'completed')
    return { alreadyCompleted: await completedStatus(scope, course.record, manifest) };
  // The first node needs these, so they fill while the record is written.
  for (const watch of [watches.pods, watches.budgets, watches.attachments])
    watch.current().catch(() => undefined);
  await enrol(scope, driver);

  const now = Date.now();
  let tally: Tally, selection: string;
  if (course.kind === 'fresh') {
    selection = await writeSelection(kube, driver, course.nodes);
    tally = tallyOf(course.nodes);
  } else {
    ({ selection } = course.record);
    const nodes = await readNodes(kube, course.record);
    const failed = nodes.filter(({ outcome }) => outcome && outcome.phase !== 'Completed');
    await writeOutcomes(
      kube,
      failed.map((node) => ({ node, outcome: null })),
    );
    for (const node of failed) node.outcome = undefined;
    tally = tallyOf(nodes);
  }
  const replacing = course.kind === 'fresh' ? course.replacing : course.record;
  const startedAt = course.kind === 'fresh' ? now : course.record.startedAt;
  const { selectedCount } = tally;
  const conditions = openingConditions(selectedCount, now);
  const status: RolloutStatus = { phase: 'InProgress', ...tallyFields(tally), conditions, waitingFor: [] };
  await writeRecord(
    kube,
    { driver, installation, manifest, selection, selectedCount, startedAt, status },
    replacing,
  );
  if (replacing) await deletePages(kube, driver.rollout, selection);
  const isRetry = course.kind === 'remainder' && course.record.driver.runId !== driver.runId;
  return { selection, startedAt, tally, conditions, isRetry };
}
