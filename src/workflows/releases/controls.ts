import type { Control, Verdict } from '../../api/messages.ts';
import { accept, refuse } from '../controls.ts';
import { type ApplicationKeeper, moveTo, write } from './state.ts';

const NOT_TAKEN = refuse('Its Release has changed meanwhile. Try again.');

/** What has failed is tried again at once. */
export function forgive({ state }: ApplicationKeeper): void {
  Object.assign(state, { isForgiven: true, retryAt: 0, inspectedAt: 0 });
}

function resume(keeper: ApplicationKeeper): Verdict {
  const { state } = keeper;
  const isHalted = state.paused || state.suspended;
  if (!isHalted && keeper.object().status.phase !== 'Failed')
    return refuse('It is not paused, and has not failed.');
  Object.assign(state, { paused: false, suspended: false });
  if (!isHalted) forgive(keeper);
  return accept(isHalted ? 'It goes on, with a fresh soak and deadline.' : 'It tries again.');
}

/** It also lifts a pause. Back from the first step is an abort. */
async function goBack(
  keeper: ApplicationKeeper,
  { name, uid }: { name: string; uid: string },
  step: number,
): Promise<Verdict> {
  keeper.state.paused = false;
  if (step >= 0)
    return (await moveTo(keeper, { name, uid }, step)) ? accept(`It goes back to step ${step}.`) : NOT_TAKEN;
  const isAborted = await write(keeper, 'Delete the contender', [{ kind: 'Release', name, deleteUID: uid }]);
  return isAborted
    ? accept(`${name} is aborted, and the template returns to that of the Release before it.`)
    : NOT_TAKEN;
}

async function move(keeper: ApplicationKeeper, name: 'approve' | 'undo'): Promise<Verdict> {
  // What is approved or undone is what the objects say now.
  await keeper.takeTurn();
  const { state, trouble } = keeper;
  const { release, contender, history = [], rolledBack, isBlocked } = state.facts ?? {};
  if (trouble) return refuse(trouble.message);
  if (isBlocked) return refuse('A RolloutBlock holds it.');
  if (!release || !contender || release.name !== history.at(-1) || rolledBack)
    return refuse('Its newest Release is not under way.');
  const [target, { targetStep, achievedStep, stepsCount, incumbent }] = [
    { name: release.name, uid: contender.uid },
    release,
  ];
  if (name === 'approve') {
    if (achievedStep !== targetStep || targetStep >= stepsCount - 1) return refuse('No approval is awaited.');
    return (await moveTo(keeper, target, targetStep + 1))
      ? accept(`It goes to step ${targetStep + 1}.`)
      : NOT_TAKEN;
  }
  return incumbent
    ? goBack(keeper, target, Math.min(targetStep, stepsCount) - 1)
    : refuse('There is no earlier Release to go back to.');
}

export function control(
  keeper: ApplicationKeeper,
  name: Exclude<Control, 'pause'>,
): Promise<Verdict> | Verdict {
  switch (name) {
    case 'resume':
      return resume(keeper);
    case 'approve':
    case 'undo':
      return move(keeper, name);
    case 'skip':
      return refuse('A Release skips no cluster. To skip a step, patch its spec.targetStep.');
    case 'configure':
      return refuse('Change its spec or its annotations, and apply it.');
  }
}
