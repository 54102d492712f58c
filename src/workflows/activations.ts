// Keeps a replay in the order of the first run, where a local activity has outlasted a workflow task.
//
// The first run then had that task's signals and timers, and all that followed from them, before the
// activity's result. A replay is given them together, and would interleave them differently.
import { CancellationScope, condition, type WorkflowInterceptorsFactory } from '@temporalio/workflow';

/** More than the longest chain of conditions that unblock one another. */
const ROUNDS = 25;

let isShared = false;

export const interceptors: WorkflowInterceptorsFactory = () => ({
  internals: [
    {
      activate(input, next): void {
        isShared = (input.activation.jobs ?? []).filter(({ queryWorkflow }) => !queryWorkflow).length > 1;
        return next(input);
      },
    },
  ],
});

/** Call it on a local activity's result. It resolves when all else that came with that has run its course. */
export async function afterTheRest(): Promise<void> {
  for (let round = 0; isShared && round < ROUNDS; round++) {
    let looks = 0;
    // A condition is looked at once when it is made, and next when all that can run has.
    await CancellationScope.nonCancellable(() => condition(() => looks++ > 0));
  }
}
