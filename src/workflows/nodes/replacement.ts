import { ApplicationFailure, CancellationScope, isCancellation, workflowInfo } from '@temporalio/workflow';
import { FAILURE } from '../../api/messages.ts';
import type { Assignment, Outcome } from '../../api/nodes/coordination.ts';
import type {
  NodeReplacement as ReplacementObject,
  ReplacementManifest,
} from '../../api/nodes/replacement.ts';
import type { Strategy } from '../../api/nodes/strategy.ts';
import { endAs, explain } from '../failures.ts';
import { Replacement } from './replacement-run.ts';
import { Deadline } from './supervisor.ts';

const VANISHED: Outcome = { phase: 'Completed', message: 'The node has vanished.' };

/** False if the node has vanished. */
async function checkAndCordon(run: Replacement, strategy: Strategy): Promise<boolean> {
  const { calls, driver, node } = run;
  run.step = 'Checking';
  const workloads = await calls.wait(
    'Check that every pod may be evicted',
    (a) => a.checkNode({ node, strategy }),
    { glance: true },
  );
  if (!workloads) return false;
  run.note({ pods: [], workloads });

  run.step = 'Cordoning';
  const task = { driver, node, strategy, workloads: run.inventory.workloads };
  const inventory = await calls.quick('Cordon', (a) => a.cordonNode(task));
  if (inventory) run.noteCordon(inventory);
  return inventory !== null;
}

async function evict(run: Replacement, strategy: Strategy): Promise<void> {
  const { calls, driver, node, inventory } = run;
  run.step = 'Evicting';
  run.note(await calls.wait('Evict the pods', (a) => a.evictPods({ driver, node, strategy, inventory })));
}

async function awaitVolumes(run: Replacement): Promise<void> {
  run.step = 'DetachingVolumes';
  await run.calls.wait('Wait for volumes to detach', (a) => a.awaitDetachment(run.node), { glance: true });
}

/** What follows may take the machine away, and a pause or a slow volume can have let pods back on. */
async function confirmDrained(run: Replacement, strategy: Strategy): Promise<void> {
  const { calls, node, inventory } = run;
  const tolerated = inventory.pods.filter(({ state }) => state === 'ignored').map(({ uid }) => uid);
  if (await calls.quick('Confirm that the node is empty', (a) => a.isStillDrained({ node, tolerated })))
    return;
  await evict(run, strategy);
  await awaitVolumes(run);
}

async function afterDrain(run: Replacement, strategy: Strategy): Promise<void> {
  const { calls, driver, node } = run;
  if (strategy.afterDrain !== 'Uncordon') await confirmDrained(run, strategy);
  run.step = 'AfterDrain';
  switch (strategy.afterDrain) {
    case 'Keep':
      return calls.quick('Label the node as drained', (a) => a.labelNode({ driver, node }));
    case 'Uncordon':
      return calls.quick('Uncordon', (a) => a.uncordonNode({ driver, node }));
    case 'Delete':
      return calls.irreversible('Delete the Node', (a) => a.deleteNode({ driver, node }));
  }
}

async function awaitWorkloads(run: Replacement): Promise<void> {
  const { pods, workloads } = run.inventory;
  const evicted = pods.filter(({ state }) => state === 'evicted').map(({ uid }) => uid);
  run.step = 'AwaitingWorkloads';
  await run.calls.wait(
    'Wait for moved workloads to be Ready',
    (a) => a.awaitWorkloads({ workloads, evicted }),
    { glance: true },
  );
}

async function replace(run: Replacement): Promise<Outcome> {
  const { supervisor } = run;
  const drainTime = new Deadline('drainTimeout');
  if (!(await supervisor.run(drainTime, (strategy) => checkAndCordon(run, strategy)))) return VANISHED;
  await supervisor.run(drainTime, (strategy) => evict(run, strategy));
  await supervisor.run(drainTime, () => awaitVolumes(run));
  await supervisor.run(new Deadline('drainTimeout'), (strategy) => afterDrain(run, strategy));
  await supervisor.run(new Deadline('healthTimeout'), () => awaitWorkloads(run));

  return { phase: 'Completed', message: 'The node is drained, and its workloads are Ready.' };
}

/** Every step has stopped by now, evictions included: the supervisor waits for that before it throws. */
async function restore(run: Replacement, error: unknown): Promise<Outcome> {
  const { calls, driver, node } = run;
  const outcome: Outcome = isCancellation(error)
    ? { phase: 'Cancelled', message: 'It was cancelled.' }
    : { phase: 'Failed', message: explain(error) };
  run.noteFailure(outcome);
  await CancellationScope.nonCancellable(() =>
    calls.quick('Undo our cordon', (a) => a.restoreNode({ driver, node })),
  );
  return outcome;
}

/** One node of a rollout. The rollout has won it a place in the gate, and keeps that until this ends. */
export async function NodeReplacement(
  manifest: ReplacementManifest,
  assignment?: Assignment,
): Promise<ReplacementObject> {
  if (!assignment || !workflowInfo().parent) {
    const message = 'A NodeReplacement is started by a NodeRollout. Name the node in its spec.nodeNames.';
    throw ApplicationFailure.nonRetryable(message, FAILURE.invalid);
  }
  const run = new Replacement(manifest, assignment);
  const outcome = await replace(run).catch((error: unknown) => restore(run, error));
  await CancellationScope.nonCancellable(() => run.conclude(outcome));
  return endAs(outcome.phase, run.object());
}
