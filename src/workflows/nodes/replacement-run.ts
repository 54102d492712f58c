import { getExternalWorkflowHandle } from '@temporalio/workflow';
import { refText } from '../../api/kinds.ts';
import { SIGNAL } from '../../api/messages.ts';
import type {
  Assignment,
  Directive,
  Driver,
  Outcome,
  QueuedNode,
  Report,
} from '../../api/nodes/coordination.ts';
import type { NodeReplacement, ReplacementManifest, Step } from '../../api/nodes/replacement.ts';
import { type Condition, timestampOf, type Wait, type WaitingFor } from '../../api/status.ts';
import { type Inventory, mergeInventories, podFields } from '../../rules/nodes/inventory.ts';
import { mostPressing, withCondition } from '../../rules/status.ts';
import { Calls, onInternalSignal, unlessEnded } from '../calls.ts';
import { answerControls, answerQueries, type Answers, refuse, refuseOtherSignals } from '../controls.ts';
import { Outbox } from '../outbox.ts';
import { Standing } from '../standing.ts';
import { Supervisor } from './supervisor.ts';

const MOST_WAITS_REPORTED = 10;

/** The state of one NodeReplacement, and its dealings with its rollout. */
export class Replacement {
  readonly driver: Driver;
  readonly node: QueuedNode;
  readonly calls = new Calls((inventory) => this.noteProgress(inventory as Inventory));
  readonly supervisor: Supervisor;
  step: Step = 'Checking';
  inventory: Inventory = { pods: [], workloads: [] };
  private conditions: Condition[] = [];
  private ended?: Outcome & { completionTimestamp: string };
  private readonly answers: Answers = { verdicts: [] };
  private readonly standing = new Standing(() => this.ownWaits());
  private readonly reports: Outbox<Report>;

  constructor(
    private readonly manifest: ReplacementManifest,
    { driver, node, directive }: Assignment,
  ) {
    this.driver = driver;
    this.node = node;
    this.supervisor = new Supervisor(directive, this.calls);
    // By id alone, since the rollout may have continued as new.
    const rollout = getExternalWorkflowHandle(driver.workflowId);
    this.reports = new Outbox({
      current: () => this.report(),
      send: (report) => unlessEnded(rollout.signal(SIGNAL.report, report)),
      isUrgent: (report, last) =>
        report.paused !== (last?.paused ?? false) || report.stalled?.resumes !== last?.stalled?.resumes,
    });
    onInternalSignal<Directive>(
      SIGNAL.directive,
      'strategy',
      (next) => void (this.supervisor.directive = next),
    );
    answerQueries(() => this.object());
    answerControls(this.answers, () =>
      refuse(`It belongs to ${refText(driver.rollout)}. Send controls there.`),
    );
    refuseOtherSignals(this.answers);
  }

  note(inventory: Inventory): void {
    this.inventory = mergeInventories(this.inventory, inventory);
  }

  noteCordon(inventory: Inventory): void {
    this.note(inventory);
    this.setCordoned({ status: 'True', reason: 'NodeCordoned', message: '' });
  }

  noteFailure({ phase, message }: Outcome): void {
    if (phase === 'Failed' && this.conditions.length === 0) {
      this.setCordoned({ status: 'False', reason: 'ErrorCordoningNode', message });
    }
    this.step = 'Restoring';
  }

  /** Resolves when the rollout has been told. */
  conclude(outcome: Outcome): Promise<void> {
    if (outcome.phase !== 'Completed' && this.conditions[0]?.status === 'True') {
      this.setCordoned({ status: 'False', reason: 'CordonUndone', message: outcome.message });
    }
    this.ended = { ...outcome, completionTimestamp: timestampOf(Date.now()) };
    return this.reports.flush();
  }

  object(): NodeReplacement {
    const { conditions, ended, step, answers } = this;
    const progress = ended ?? { phase: 'InProgress' as const, step };
    const waitingFor = [...this.standing.waitingFor, ...this.calls.waitingFor];
    const status = {
      ...progress,
      ...podFields(this.inventory),
      conditions,
      waitingFor,
      lastSignal: answers.lastSignal,
    };
    return { ...this.manifest, status };
  }

  /** A drain's last report can arrive after its result, and is older than it. */
  private noteProgress(inventory: Inventory): void {
    if (this.step === 'Evicting' || this.step === 'Restoring') this.note(inventory);
  }

  private setCordoned(change: Pick<Condition, 'status' | 'reason' | 'message'>): void {
    this.conditions = withCondition(this.conditions, { type: 'NodeCordoned', ...change }, Date.now());
  }

  private ownWaits(): Wait[] {
    const { stalled, isPaused } = this.supervisor;
    const object = `node/${this.node.name}`;
    const paused: Wait = { object: refText(this.driver.rollout), reason: 'Paused', message: 'is paused' };
    if (stalled) return [paused, { object, reason: 'NodeFailed', message: `has failed. ${stalled.message}` }];
    return isPaused ? [paused] : [];
  }

  private report(): Report {
    const { stalled, isPaused } = this.supervisor;
    const own = this.standing.waitingFor.filter(({ reason }) => reason !== 'Paused');
    const waitingFor: WaitingFor[] = mostPressing([...own, ...this.calls.waitingFor], MOST_WAITS_REPORTED);
    const outcome = this.ended && { phase: this.ended.phase, message: this.ended.message };
    return { nodeUID: this.node.uid, step: this.step, waitingFor, paused: isPaused, stalled, outcome };
  }
}
