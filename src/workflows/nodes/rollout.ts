import {
  allHandlersFinished,
  CancellationScope,
  condition,
  continueAsNew,
  workflowInfo,
} from '@temporalio/workflow';
import { actorId } from '../../api/ids.ts';
import { refOf } from '../../api/kinds.ts';
import type { ManagedObject } from '../../api/manifest.ts';
import type { Outcome, QueuedNode } from '../../api/nodes/coordination.ts';
import { isFinal } from '../../api/status.ts';
import { limitOf, MOST_IN_PROGRESS, startable } from '../../rules/nodes/selection.ts';
import { addToTally, concluded, outcomeOf } from '../../rules/nodes/tally.ts';
import { some } from '../../rules/text.ts';
import { local } from '../calls.ts';
import { admit, applicationFailureIn, endAs, explain } from '../failures.ts';
import { follow, type FollowerState, isActor } from '../follower.ts';
import { Rollout } from './rollout-run.ts';
import { type Child, initialState, isHalted, type RolloutState, strategyOf } from './rollout-state.ts';

const QUEUE_LENGTH = MOST_IN_PROGRESS + 100;
const SKIPPED: Outcome = { phase: 'Failed', message: 'It was skipped.' };

async function open(run: Rollout): Promise<void> {
  const { state, calls } = run;
  const { driver } = state;
  const opening = await calls.quick('Select the nodes', (a) =>
    a.openRollout({ driver, manifest: state.manifest, again: state.again }),
  );
  if ('alreadyCompleted' in opening) {
    state.final = opening.alreadyCompleted;
    return;
  }
  const { tally, conditions, ...opened } = opening;
  Object.assign(state, { tally, conditions, opened });
  await calls.quick('Soft-taint the nodes to come', (a) => a.taintUpcoming(run.record()));
  await shieldNewNodes(run);
}

/** A courtesy to the autoscaler, so it is never waited for, and is tried again at each check-up. */
async function shieldNewNodes(run: Rollout): Promise<void> {
  await local('Keep new nodes from the autoscaler').shieldNewNodes(run.record()).catch(explain);
}

async function checkUp(run: Rollout): Promise<void> {
  const { state, calls, children } = run;
  run.isCheckUpDue = false;
  // Temporal tells only the run that started a child of its end, and that may have been an earlier one.
  const ids = state.children.map(({ workflowId }) => workflowId);
  const ended = ids.length > 0 ? await calls.quick('Look up the children', (a) => a.findEnded(ids)) : {};
  for (const child of state.children) {
    const outcome = ended[child.workflowId];
    if (outcome) children.presumeEnded(child, outcome);
  }
  if (!state.stop && !isHalted(state)) await shieldNewNodes(run);
}

/** Undefined for a node that the rollout's own end interrupted: a retry takes that up as untouched. */
function verdictOn(state: RolloutState, { report, skipped }: Child): Outcome | undefined {
  const outcome = report?.outcome;
  if (outcome?.phase === 'Completed') return outcome;
  if (skipped) return SKIPPED;
  return outcome?.phase === 'Cancelled' && state.stop ? undefined : outcome;
}

async function settleEndedNodes(run: Rollout): Promise<void> {
  const { state, calls, children } = run;
  const finished = state.children.filter(({ report }) => report?.outcome);
  const skipped = [...state.skipped];
  const ended = [
    ...finished.map((child) => ({ node: child.node, outcome: verdictOn(state, child) })),
    ...skipped.map((node) => ({ node, outcome: SKIPPED })),
  ].filter((entry): entry is { node: QueuedNode; outcome: Outcome } => entry.outcome !== undefined);
  if (ended.length > 0)
    await calls.quick('Record the result', (a) => a.recordOutcomes({ driver: state.driver, ended }));

  for (const { node, outcome } of ended) addToTally(state.tally, node.name, outcome);
  state.skipped = [];
  for (const child of finished) {
    children.forget(child);
    if (child.report?.outcome?.phase !== 'Failed' || child.skipped) continue;
    state.stranded.push(child.node);
    if (strategyOf(state).onFailure === 'Pause') state.paused = true;
  }
  if (state.stranded.length === 0) return;
  const out = await calls.quick('See whether failed nodes are in service', (a) =>
    a.findOutOfService(state.stranded),
  );
  state.stranded = state.stranded.filter(({ uid }) => out.includes(uid));
}

async function refillQueue(run: Rollout): Promise<void> {
  const { state, calls } = run;
  if (
    state.stop ||
    !state.hasMore ||
    state.queue.length > limitOf(strategyOf(state), state.tally.selectedCount)
  )
    return;
  const except = state.children.map(({ node }) => node.uid);
  state.queue = await calls.quick('Load the next nodes', (a) =>
    a.loadQueue({ ...run.record(), except, most: QUEUE_LENGTH }),
  );
  state.hasMore = state.queue.length === QUEUE_LENGTH;
}

async function startAdmittedNodes(run: Rollout): Promise<void> {
  const { state, calls, children } = run;
  const workflowIdOf = (node: QueuedNode): string =>
    actorId(workflowInfo().taskQueue, { kind: 'NodeReplacement', name: node.replacement });

  const { admitted, lost, waits, isStuck } = await calls.quick('Ask the node gate', (a) => {
    const isActive = !state.stop && !isHalted(state);
    const inProgress = state.children.map(({ node }) => node);
    return a.syncGate({
      driver: state.driver,
      stamp: Date.now(),
      limit: limitOf(strategyOf(state), state.tally.selectedCount),
      holds: [
        ...inProgress.map(({ uid }) => ({ uid, active: isActive })),
        ...state.stranded.map(({ uid }) => ({ uid, active: false, stranded: true })),
      ],
      candidates: (isActive ? startable(state.queue, inProgress) : []).map((node) => ({
        ...node,
        workflowId: workflowIdOf(node),
      })),
    });
  });
  state.gateWaits = waits;
  if (lost.length > 0)
    run.stop({ phase: 'Failed', message: 'One of its nodes was unlocked from another installation.' });
  if (isStuck && state.children.length === 0 && state.stranded.length > 0) {
    const names = some(
      state.stranded.map(({ name }) => name),
      20,
    );
    run.stop({
      phase: 'Failed',
      message: `No node can start, since failed nodes are still out of service: ${names}.`,
    });
  }
  // A pause or stop that came during the request has woken the loop, which gives these places back.
  if (state.stop || isHalted(state)) return;
  const starting = state.queue.filter(({ uid }) => admitted.includes(uid));
  state.queue = state.queue.filter(({ uid }) => !admitted.includes(uid));
  await Promise.all(starting.map((node) => children.start({ node, workflowId: workflowIdOf(node) })));
}

function isThrough({ children, skipped, stop, queue, hasMore }: RolloutState): boolean {
  return (
    children.length === 0 && skipped.length === 0 && (stop !== undefined || (queue.length === 0 && !hasMore))
  );
}

async function takeTurn(run: Rollout): Promise<void> {
  if (run.isCheckUpDue) await checkUp(run);
  await settleEndedNodes(run);
  await refillQueue(run);
  if (!isThrough(run.state)) await startAdmittedNodes(run);
}

async function close(run: Rollout): Promise<void> {
  const { state, calls } = run;
  const outcome = (state.stop ??= outcomeOf(state.tally));
  const status = concluded(run.object().status, outcome, Date.now());
  const result = { driver: state.driver, manifest: state.manifest, status };
  // A refusal comes before anything is written, and may be for want of the permissions that this needs.
  if (state.opened || outcome.phase === 'Cancelled') {
    // Not local: a workflow task can be lost and run again, and its earlier steps need the gate entry.
    await calls.irreversible('Remove our taints and record the result', (a) => a.closeRollout(result));
  }
  state.final = status;
}

async function roll(run: Rollout): Promise<ManagedObject> {
  const { state } = run;
  const stopFor = (error: unknown): void =>
    run.stop({
      phase: 'Failed',
      message: explain(error),
      type: applicationFailureIn(error)?.type ?? undefined,
    });

  if (!state.opened) await run.inTurn(() => run.unlessStopped(() => open(run))).catch(stopFor);
  while (!state.final && !isThrough(state)) {
    await run.inTurn(() => takeTurn(run)).catch(stopFor);
    if (isThrough(state)) break;
    await run.untilWoken();
    // A cancel request does not carry over, so a stopping rollout stays in this run.
    if (workflowInfo().continueAsNewSuggested) await condition(allHandlersFinished);
    if (workflowInfo().continueAsNewSuggested && !state.stop) await continueAsNew(undefined, run.carried());
  }
  if (!state.final) await close(run);
  await condition(allHandlersFinished);
  await run.mirror.flush();
  const { phase } = run.object().status;
  return endAs(isFinal(phase) ? phase : 'Failed', run.object(), state.stop?.type);
}

/** Replaces the selected nodes in order of priority, each through a NodeReplacement child. */
export async function NodeRollout(
  input: unknown,
  carried?: RolloutState | FollowerState,
): Promise<ManagedObject> {
  const { workflowId, firstExecutionRunId: runId, continuedFromExecutionRunId } = workflowInfo();
  const earlier = continuedFromExecutionRunId ? carried : undefined;
  let state = earlier && 'driver' in earlier ? earlier : undefined;
  if (!state) {
    const manifest = admit('NodeRollout', input);
    if (!isActor(manifest)) return follow(manifest, earlier as FollowerState | undefined);
    state = initialState(manifest, { rollout: refOf(manifest), workflowId, runId });
  }
  const run = new Rollout(state);
  // Cancellation sets `state.stop`, and the rollout winds down in its own order.
  return CancellationScope.nonCancellable(() => roll(run));
}
