import { condition } from '@temporalio/workflow';
import type { Wait, WaitingFor } from '../api/status.ts';
import { withSince } from '../rules/status.ts';
import { inBackground } from './calls.ts';

/** Waits that follow from a workflow's state, such as a pause, each with the time at which it began. */
export class Standing {
  constructor(
    derive: () => Wait[],
    public waitingFor: WaitingFor[] = [],
  ) {
    inBackground(async () => {
      // Yields first: `derive` may read fields that its owner's constructor has yet to set.
      await Promise.resolve();
      for (;;) {
        const waits = derive();
        this.waitingFor = withSince(waits, this.waitingFor, Date.now());
        const seen = JSON.stringify(waits);
        await condition(() => JSON.stringify(derive()) !== seen);
      }
    });
  }
}
