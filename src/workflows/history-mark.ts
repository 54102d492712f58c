import { patched, workflowInfo, type WorkflowInfo } from '@temporalio/workflow';

/**
 * Whether a run's history has grown past some point. Temporal's own figures cannot decide a command: where a
 * local activity outlasted a workflow task, a replay is given those of the later task. So the look that
 * first finds it passed is recorded, as a patch, and a replay goes by that.
 */
export class HistoryMark {
  isPassed = false;
  private looks = 0;

  constructor(
    private readonly name: string,
    private readonly isBeyond: (info: WorkflowInfo) => boolean,
  ) {}

  /** Call it from the main path, and never from a condition, since a replay must look as often. */
  look(): boolean {
    this.looks++;
    return (this.isPassed ||= this.isBeyond(workflowInfo()) && patched(`${this.name}-${this.looks}`));
  }
}

/** It is time to continue as new. */
export function fullHistory(mostEvents = Infinity): HistoryMark {
  return new HistoryMark('full', (info) => info.continueAsNewSuggested || info.historyLength > mostEvents);
}
