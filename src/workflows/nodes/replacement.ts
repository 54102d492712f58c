import { CancellationScope, isCancellation, workflowInfo } from '@temporalio/workflow';
import type { ManagedObject } from '../../api/manifest.ts';
import type { Outcome } from '../../api/nodes/coordination.ts';
import type { ReplacementManifest } from '../../api/nodes/replacement.ts';
import type { Strategy } from '../../api/nodes/strategy.ts';
import { endAs, explain } from '../failures.ts';
import { runHook } from './hooks.ts';
import { type Assignment, Replacement } from './replacement-run.ts';
import {
  afterDrain,
  awaitReboot,
  awaitSuccessor,
  awaitVolumes,
  awaitWorkloads,
  beginMaintenance,
  check,
  cordon,
  evict,
  undoSurges,
} from './replacement-steps.ts';
import { type Carried, drive } from './rollout.ts';
import { Deadline } from './supervisor.ts';

const VANISHED: Outcome = { phase: 'Completed', message: 'The node has vanished.' };

/** False if the node has vanished. */
async function drain(run: Replacement): Promise<boolean> {
  const { supervisor } = run;
  const time = Deadline.of('drainTimeout');
  const hasHook = supervisor.directive.strategy.hooks?.beforeDrain !== undefined;
  if (hasHook) {
    if (!(await supervisor.run(time, (strategy) => check(run, strategy), { isFirst: true }))) return false;
    await runHook(run, 'beforeDrain');
  }
  // One step, so that a pause between them cannot leave the check stale.
  const checkAndCordon = async (strategy: Strategy): Promise<boolean> =>
    (await check(run, strategy)) && cordon(run, strategy);
  if (!(await supervisor.run(time, checkAndCordon, { isFirst: !hasHook }))) return false;
  await supervisor.run(time, (strategy) => evict(run, strategy));
  await supervisor.run(time, () => awaitVolumes(run));
  return true;
}

async function replace(run: Replacement): Promise<Outcome> {
  const { supervisor } = run;
  if (!(await drain(run))) return VANISHED;

  const { hooks, waitForReboot, afterDrain: fate } = supervisor.directive.strategy;
  let bootID: string | undefined;
  if (hooks?.afterDrain ?? waitForReboot) {
    const before = await supervisor.run(Deadline.of('drainTimeout'), (strategy) =>
      beginMaintenance(run, strategy),
    );
    if (waitForReboot) bootID = before;
    if (before !== undefined) await runHook(run, 'afterDrain', bootID);
  }
  const returnTime = Deadline.of('replacementTimeout');
  // A node is neither uncordoned nor deleted before it is back. Keep's label may be what asks for the reboot.
  if (fate !== 'Keep') await supervisor.run(returnTime, (strategy) => awaitReboot(run, strategy, bootID));
  await supervisor.run(Deadline.of('drainTimeout'), (strategy) => afterDrain(run, strategy));
  if (fate === 'Keep') await supervisor.run(returnTime, (strategy) => awaitReboot(run, strategy, bootID));
  const successor = await supervisor.run(returnTime, (strategy) => awaitSuccessor(run, strategy));
  await supervisor.run(Deadline.of('healthTimeout'), () => awaitWorkloads(run));
  return {
    phase: 'Completed',
    message: `The node is drained${successor ? ` and replaced by ${successor}` : ''}, and its workloads are Ready.`,
  };
}

/** Every step has stopped by now, evictions included: the supervisor waits for that before it throws. */
async function restore(run: Replacement, error: unknown): Promise<Outcome> {
  const { calls, driver, node } = run;
  const cause = isCancellation(error) ? 'It was cancelled.' : explain(error);
  const phase = isCancellation(error) ? 'Cancelled' : 'Failed';
  run.noteFailure({ phase, message: cause });
  return CancellationScope.nonCancellable(async () => {
    const isHeld = await calls.quick('Undo our cordon', (a) => a.restoreNode({ driver, node }));
    await undoSurges(run);
    if (!isHeld) run.noteUncordon(cause);
    return {
      phase,
      message: isHeld ? `${cause} It stays cordoned, since hooks.afterDrain had started.` : cause,
    };
  });
}

/**
 * One node of a rollout, which has won it a place in the gate and keeps that until this ends.
 * Started by anyone else, it is driven as a rollout of that one node.
 */
export async function NodeReplacement(
  manifest: unknown,
  second?: Assignment | Carried,
): Promise<ManagedObject> {
  if (!second || !('directive' in second) || !workflowInfo().parent)
    return drive('NodeReplacement', manifest, second as Carried | undefined);
  const run = new Replacement(manifest as ReplacementManifest, second);
  const outcome = await replace(run).catch((error: unknown) => restore(run, error));
  await CancellationScope.nonCancellable(() => run.conclude(outcome));
  return endAs(outcome.phase, run.object());
}
