import { CancellationScope, defineSignal, setHandler } from '@temporalio/workflow';
import { isKept, refOf, refText } from '../api/kinds.ts';
import { checkManifest, type KeptManifest } from '../api/manifest.ts';
import { type ApplyRequest, type Control, FAILURE, SIGNAL, type Verdict } from '../api/messages.ts';
import { named } from '../api/metadata.ts';
import { problemsText } from '../api/problems.ts';
import { progressText } from '../rules/summary.ts';
import { inBackground, onInternalSignal } from './calls.ts';
import {
  accept,
  answerControls,
  answerSignal,
  keepVerdict,
  refuse,
  refuseOtherSignals,
  reject,
} from './controls.ts';
import { applicationFailureIn, explain } from './failures.ts';
import { addFollower } from './follower.ts';
import type { Keeper } from './keeper.ts';

function refusalFor(error: unknown): Verdict {
  return (applicationFailureIn(error)?.type === FAILURE.invalid ? reject : refuse)(explain(error));
}

/** A turn follows before the answer, so whoever then asks for the status sees what came of the change. */
function change(keeper: Keeper, make: () => Promise<Verdict> | Verdict): Promise<Verdict> {
  const work = async (): Promise<Verdict> => {
    const verdict = await (async () => make())().catch(refusalFor);
    if (!verdict.accepted) return verdict;
    keeper.state.isStale = true;
    await keeper.takeTurn();
    return verdict;
  };
  return CancellationScope.nonCancellable(() => keeper.turns.take(work)).finally(() => keeper.wake());
}

async function apply(keeper: Keeper, request: ApplyRequest): Promise<Verdict> {
  const { state, calls } = keeper;
  const checked = checkManifest(request.manifest);
  if (checked.problems) return reject(problemsText(checked.problems));
  const manifest = named(checked.value);
  if (!isKept(manifest) || refText(refOf(manifest)) !== refText(state.ref))
    return reject(`This is ${refText(state.ref)}.`);
  const verdict = await change(keeper, async () => {
    await calls.quick('Store the object', (a) => a.applyKept(manifest));
    state.suspended = false;
    keeper.charge.forgive(manifest);
    return accept('Stored.');
  });
  if (!verdict.accepted) {
    if (!state.kept) keeper.refusal = verdict;
    return verdict;
  }
  // Not before, or it could take the end of the last change for the end of its own.
  if (request.follower) addFollower(state, request.follower);
  return accept(`Stored. It has ${progressText(keeper.object())}.`);
}

function control(keeper: Keeper, name: Control): Verdict | Promise<Verdict> {
  const { state } = keeper;
  if (state.kept?.owner)
    return refuse(`It belongs to ${state.kept.owner}. Send controls to the top of its pool.`);
  if (name !== 'pause') return change(keeper, () => keeper.charge.control(name));
  // Not in a turn, since it must take hold while the cluster is away.
  const wasPaused = state.paused;
  state.paused = true;
  keeper.wake();
  return accept(wasPaused ? 'It was paused already.' : keeper.pauseWords.accepted);
}

/** The object needs its keeper, so unless there is something to undo, a cancel is a pause. */
export function cancel(keeper: Keeper, requestId?: unknown): Promise<void> {
  const handle = async (): Promise<Verdict> => (await keeper.charge.cancel?.()) ?? control(keeper, 'pause');
  return CancellationScope.nonCancellable(() => answerSignal(keeper.state, 'cancel', handle, requestId));
}

/** Returns how to apply the manifest that the workflow was started with. */
export function answerKeeperSignals(keeper: Keeper): (manifest: KeptManifest) => Promise<unknown> {
  const { state } = keeper;
  let hasHeardApply = false;
  onInternalSignal<ApplyRequest>(SIGNAL.apply, 'manifest', async (request, requestId) => {
    hasHeardApply = true;
    keepVerdict(state, requestId, await apply(keeper, request));
  });
  answerControls(state, (name) => control(keeper, name));
  if (keeper.charge.cancel)
    setHandler(
      defineSignal<[unknown?, unknown?]>(SIGNAL.cancel),
      (_, requestId) => cancel(keeper, requestId),
      { description: 'Internal.' },
    );
  onInternalSignal<{ suspended: boolean }>(SIGNAL.suspend, 'suspended', ({ suspended }) => {
    state.suspended = suspended;
    keeper.wake();
  });
  onInternalSignal<{ follower: string }>(SIGNAL.follow, 'follower', ({ follower }) =>
    addFollower(state, String(follower)),
  );
  setHandler(defineSignal(SIGNAL.wake), () => keeper.wake());
  setHandler(defineSignal(SIGNAL.objectChanged), () => {
    state.isStale = true;
    inBackground(() => change(keeper, () => accept('')));
  });
  refuseOtherSignals(state);
  return async (manifest) => hasHeardApply || apply(keeper, { manifest });
}
