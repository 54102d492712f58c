import { refText } from '../../api/kinds.ts';
import type { Driver, Outcome, QueuedNode, Report } from '../../api/nodes/coordination.ts';
import type { RolloutManifest, RolloutStatus } from '../../api/nodes/rollout.ts';
import { type Strategy, withDefaults } from '../../api/nodes/strategy.ts';
import { PACE_ANNOTATION } from '../../api/metadata.ts';
import type { Condition, Wait, WaitingFor } from '../../api/status.ts';
import { type Tally, tallyFields, tallyOf } from '../../rules/nodes/tally.ts';
import { mostPressing } from '../../rules/status.ts';
import type { Answers } from '../controls.ts';

const MOST_WAITS = 100;

export interface Child {
  node: QueuedNode;
  workflowId: string;
  report?: Report;
  skipped?: boolean;
}

/** All that a rollout knows. It is carried through continue-as-new, so no list in it grows with the fleet. */
export interface RolloutState extends Answers {
  manifest: RolloutManifest;
  driver: Driver;
  again: boolean;
  /** Set once the nodes are selected and recorded. */
  opened?: { selection: string; startedAt: number; isRetry: boolean };
  tally: Tally;
  conditions: Condition[];
  /** The next nodes to start, in order. `hasMore` says that the record has further ones. */
  queue: QueuedNode[];
  hasMore: boolean;
  children: Child[];
  /** Skipped before they started, and not yet recorded. */
  skipped: QueuedNode[];
  /** Failed and still out of service, so they keep their places in the gate. */
  stranded: QueuedNode[];
  paused: boolean;
  /** No person asked for the pause, so skipping the last failed node lifts it. */
  pausedByFailure?: boolean;
  /** Paused because `--local` has left; unlike a person's pause, applying it again lifts this. */
  suspended: boolean;
  resumes: number;
  gateWaits: Wait[];
  standing: WaitingFor[];
  followers: string[];
  /** Why it is ending early. */
  stop?: Outcome & { type?: string };
  final?: RolloutStatus;
}

export function initialState(manifest: RolloutManifest, driver: Driver): RolloutState {
  return {
    ...{ manifest, driver, again: false, tally: tallyOf([]), conditions: [], verdicts: [], followers: [] },
    ...{ queue: [], hasMore: true, children: [], skipped: [], stranded: [] },
    ...{ paused: false, suspended: false, resumes: 0, gateWaits: [], standing: [] },
  };
}

export function strategyOf({ manifest }: RolloutState): Strategy {
  return withDefaults(manifest.spec.strategy, manifest.metadata.annotations?.[PACE_ANNOTATION] === 'true');
}

export function isHalted(state: RolloutState): boolean {
  return state.paused || state.suspended;
}

/** What the rollout itself is waiting for, as opposed to its nodes. */
export function ownWaits(state: RolloutState): Wait[] {
  const object = refText(state.driver.rollout);
  if (state.stop)
    return [{ object, reason: 'CleaningUp', message: `is removing its marks. ${state.stop.message}` }];
  if (!isHalted(state)) return state.gateWaits;
  if (state.children.some(({ report }) => !report?.paused && !report?.stalled)) {
    return [{ object, reason: 'Pausing', message: 'is stopping its evictions' }];
  }
  return state.paused
    ? [{ object, reason: 'Paused', message: 'is paused. Cordons stay, and deadlines have stopped' }]
    : [
        {
          object,
          reason: 'Suspended',
          message: 'is suspended, since the --local command that ran it has left',
        },
      ];
}

export function statusOf(state: RolloutState, waits: WaitingFor[]): RolloutStatus {
  const { children, conditions, lastSignal } = state;
  if (state.final) return { ...state.final, lastSignal };
  const inProgress = children.map(({ node, report }) => ({
    name: node.name,
    step: report?.step ?? 'Checking',
  }));
  return {
    phase: state.opened ? 'InProgress' : 'New',
    ...tallyFields(state.tally),
    ...(inProgress.length > 0 && { replacementsInProgress: inProgress }),
    conditions,
    waitingFor: mostPressing(
      [...waits, ...children.flatMap(({ report }) => report?.waitingFor ?? [])],
      MOST_WAITS,
    ),
    lastSignal,
  };
}

/** Keeps the next run's input well within a payload, however many nodes are waiting for how much. */
export function trimmed(state: RolloutState): RolloutState {
  const share = Math.ceil(MOST_WAITS / state.children.length);
  const children = state.children.map(({ report, ...child }) => ({
    ...child,
    report: report && { ...report, waitingFor: report.waitingFor.slice(0, share) },
  }));
  return { ...state, children };
}
