// Keeps a rollout and its object in the cluster in agreement.
import { FAILURE } from '../../api/messages.ts';
import { isSameSelection } from '../../rules/nodes/selection.ts';
import { accepted, withCondition } from '../../rules/status.ts';
import type { Rollout } from './rollout-run.ts';

/** A change that came by signal is written to the object; otherwise the object is read, and followed. */
export async function syncObject(run: Rollout): Promise<void> {
  const { state, calls } = run;
  const { object, manifest, driver } = state;
  if (!object || !state.objectSync || state.stop) return;
  const push = state.objectSync === 'push' ? manifest : undefined;
  state.objectSync = undefined;
  const desired = await calls.quick('Read its object', (a) =>
    a.syncObject({ ref: driver.rollout, uid: object.uid, push }),
  );
  if (!desired) {
    run.stop({ phase: 'Cancelled', message: 'Its object was deleted.' });
    // So that Temporal, too, shows it as cancelled. A workflow cannot cancel itself.
    return calls.quick('Cancel this workflow', (a) => a.cancelWorkflow(driver.workflowId));
  }
  // A later change by signal is still to be written, and wins.
  if (state.manifest !== manifest) return;

  object.generation = desired.generation;
  let change = accepted();
  if ('problem' in desired) {
    change = accepted(FAILURE.invalid, `${desired.problem} The rollout goes on as it was.`);
  } else if (!isSameSelection(desired.manifest, manifest)) {
    change = accepted(
      'SelectionChanged',
      'The selection of a running rollout cannot change. It goes on as it was.',
    );
  } else {
    state.manifest = desired.manifest;
  }
  state.conditions = withCondition(state.conditions, change, Date.now());
}
