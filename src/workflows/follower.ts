import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  condition,
  continueAsNew,
  defineSignal,
  getExternalWorkflowHandle,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { actorId } from '../api/ids.ts';
import { refOf } from '../api/kinds.ts';
import type { ManagedObject } from '../api/manifest.ts';
import { CONTROLS, FAILURE, SIGNAL } from '../api/messages.ts';
import type { DrivenManifest } from '../api/nodes/driven.ts';
import { isFinal } from '../api/status.ts';
import { asEnded } from '../rules/status.ts';
import { Calls, inBackground, onCancel, onInternalSignal, unlessEnded } from './calls.ts';
import { answerQueries, CONTROL_DESCRIPTIONS } from './controls.ts';
import { endAs } from './failures.ts';
import { Presenter } from './presenter.ts';

/** A terminated actor says nothing, so a silent one is looked up this often. */
const LOOK_UP_AFTER = '30s';

export interface FollowerState {
  follows: ManagedObject;
  searchAttributes?: string[];
}

export function isActor(manifest: DrivenManifest): boolean {
  const { taskQueue, workflowId } = workflowInfo();
  return workflowId === actorId(taskQueue, refOf(manifest));
}

/**
 * The life of a workflow that was started under another id than its object's: it starts or joins
 * the actor, passes controls on, shows the actor's status, and ends as the actor does.
 */
export function follow(manifest: DrivenManifest, carried?: FollowerState): Promise<ManagedObject> {
  const { taskQueue, workflowId, runId } = workflowInfo();
  const ref = refOf(manifest);
  const actor = getExternalWorkflowHandle(actorId(taskQueue, ref));
  const calls = new Calls();
  const unknown = {
    ...manifest,
    status: { phase: 'New', conditions: [], waitingFor: [] },
  } satisfies ManagedObject;
  const state: FollowerState = carried ?? { follows: unknown };
  let isCancelled = false;
  let hasJoined = carried !== undefined;
  const passOn = (request: () => Promise<void>): Promise<void> =>
    CancellationScope.nonCancellable(async () => {
      await condition(() => hasJoined);
      await unlessEnded(request());
    });

  answerQueries(() => state.follows);
  const presenter = new Presenter(
    () => state.follows,
    () => state.searchAttributes,
  );
  onInternalSignal<ManagedObject>(SIGNAL.mirror, 'status', (object) => {
    state.follows = object;
    // The actor may be long in giving its verdict, and can be controlled meanwhile.
    hasJoined = true;
  });
  for (const control of CONTROLS) {
    const forward = (...input: unknown[]): Promise<void> => passOn(() => actor.signal(control, ...input));
    setHandler(defineSignal<unknown[]>(control), forward, {
      description: CONTROL_DESCRIPTIONS[control],
      unfinishedPolicy: 'ABANDON',
    });
  }
  onCancel(() => {
    isCancelled = true;
    inBackground(() => passOn(() => actor.cancel()));
  });

  return CancellationScope.nonCancellable(async () => {
    if (!carried) {
      const request = { manifest, follower: workflowId };
      const { verdict, searchAttributes } = await calls.irreversible('Start or join the actor', (a) =>
        a.joinActor({ ref, request, requestId: runId }),
      );
      state.searchAttributes = searchAttributes;
      if (!verdict.accepted && !isCancelled) {
        const status = { ...unknown.status, phase: 'Failed', message: verdict.reason } as const;
        state.follows = { ...unknown, status };
        presenter.refresh();
        throw ApplicationFailure.nonRetryable(
          verdict.reason,
          verdict.badInput ? FAILURE.invalid : FAILURE.refused,
        );
      }
      hasJoined = true;
    }
    for (;;) {
      presenter.refresh();
      const { phase } = state.follows.status;
      if (isFinal(phase))
        return endAs(phase === 'Cancelled' && !isCancelled ? 'Failed' : phase, state.follows);
      if (workflowInfo().continueAsNewSuggested && allHandlersFinished() && !isCancelled)
        await continueAsNew(manifest, state);
      const seen = state.follows;
      if (await condition(() => state.follows !== seen, LOOK_UP_AFTER, { summary: 'Wait for the actor' }))
        continue;
      const last = await calls.quick('Look up the actor', (a) => a.lastWordOf(actor.workflowId));
      if (!last || state.follows !== seen) continue;
      state.follows = asEnded(last.object ?? seen);
    }
  });
}
