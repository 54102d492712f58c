import type { Kept } from '../../activities/kept.ts';
import type { ManagedObject } from '../../api/manifest.ts';
import type { ClusterMove as Moved, MoveManifest } from '../../api/pivot/move.ts';
import { isFinal } from '../../api/status.ts';
import { isSameMove, moveTaskOf } from '../../rules/pivot/tasks.ts';
import { attempt } from '../calls.ts';
import { accept, refuse } from '../controls.ts';
import type { Charge, Keeper } from '../keeper.ts';
import { keep } from '../kept.ts';
import { Mover, moverState, type MoverState } from './mover.ts';
import { MOVE_STEPS } from './moving.ts';

interface State extends MoverState {
  /** Without its CRD, this is all there is of the object. */
  applied?: MoveManifest;
}

/** Whether what the object asks for now has had its move already. */
function hasEnded(kept: Kept, mover: Mover): boolean {
  const {
    phase = 'New',
    message = '',
    observedGeneration,
  } = (kept.first?.status ?? {}) as Partial<Moved['status']>;
  // A stray wake must not start a move that has ended, even one whose journal is gone.
  if (isFinal(phase) && observedGeneration === kept.generation && !mover.outcome)
    mover.end({ phase, message });
  const { state } = mover;
  const wasEditedUnderWay =
    state.course &&
    !kept.problem &&
    !isSameMove(state.course.move, moveTaskOf(kept.manifest as MoveManifest));
  if (wasEditedUnderWay) state.isAsked = true;
  mover.takeRequest();
  return mover.outcome !== undefined;
}

async function takeTurn(keeper: Keeper<State>, mover: Mover): Promise<void> {
  const { state } = keeper;
  const kept = await mover.read(state.applied);
  if (!kept || mover.isOpen) return;
  if (!kept.isDeleting && !hasEnded(kept, mover)) {
    // An annotation can be mended without a new generation, so the keeper stays for that.
    if (!kept.problem) await mover.open(moveTaskOf(kept.manifest as MoveManifest));
    if (!mover.outcome) return;
  }
  if (kept.driver) await attempt('Lift our finalizer', (a) => a.releaseMover(state.ref));
  if (kept.isDeleting) keeper.observe({});
  else keeper.end();
}

function chargeOf(keeper: Keeper<State>): Charge {
  const { state } = keeper;
  const mover = new Mover(keeper, MOVE_STEPS);
  return {
    ...mover.charge,
    turn: () => takeTurn(keeper, mover),
    status: () => {
      const problem = state.kept?.problem;
      const ending = mover.isOpen
        ? undefined
        : (mover.outcome ?? (problem ? { phase: 'Failed' as const, message: problem } : undefined));
      const { phase = state.kept ? 'InProgress' : 'New', message = state.course?.stop?.message } =
        ending ?? {};
      return { phase, message, ...mover.progress() };
    },
    waits: () => (mover.isOpen ? mover.waits() : mover.blocks),
    forgive: (manifest) => Object.assign(state, { isAsked: true, applied: manifest }),
    endsWhenCancelled: true,
    cancel: async () => {
      if (mover.isOpen) return mover.undo('It was cancelled.');
      // In a turn, or one that is opening the move would not see it.
      return keeper.turns.take(async () => {
        if (mover.isOpen) return mover.undo('It was cancelled.');
        if (mover.outcome) return refuse('It has ended.');
        mover.end({ phase: 'Cancelled', message: 'It was cancelled before it began.' });
        keeper.wake();
        return accept('Nothing had been changed.');
      });
    },
  };
}

/** Moves one Cluster API cluster to another management cluster. Its steps are `MOVE_STEPS`. */
export async function ClusterMove(input: unknown, carried?: unknown): Promise<ManagedObject> {
  return keep<State>({ kind: 'ClusterMove', initial: moverState, charge: chargeOf }, input, carried);
}
