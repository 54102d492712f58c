// Every change that a rollout makes to a Node. Each patch changes the node and our record of the
// change together, and only if the node is still as it was read.
import { timestampOf } from '../../api/status.ts';
import { canonical } from '../comparing.ts';
import { type Marks, MARKS_ANNOTATION, type Node, SCALE_DOWN_DISABLED } from './node.ts';

export const UPCOMING_TAINT = { key: 'theseus.dev/upcoming', effect: 'PreferNoSchedule' } as const;
export const DRAIN_COMPLETED_LABEL = 'navarchos.pusher.com/drain-completed';

/** Undefined when the node needs no change. */
export type NodeEdit = (node: Node) => object | undefined;

interface Change {
  unschedulable?: boolean;
  drainCompleted?: string | null;
}

function anyHas(marks: Record<string, Marks>, mark: keyof Marks): boolean {
  return Object.values(marks).some((entry) => entry[mark]);
}

function patch(node: Node, rollout: string, ours: Marks, change: Change = {}): object | undefined {
  const marks = { ...node.marks, [rollout]: ours };
  if (canonical(ours) === '{}') delete marks[rollout];
  const { unschedulable = node.unschedulable, drainCompleted } = change;
  const isSame = canonical(marks) === canonical(node.marks) && unschedulable === node.unschedulable;
  if (isSame && drainCompleted === undefined) return undefined;

  const otherTaints = node.taints.filter(({ key }) => key !== UPCOMING_TAINT.key);
  const taints = anyHas(marks, 'upcoming') ? [...otherTaints, UPCOMING_TAINT] : otherTaints;
  const isShielded = anyHas(marks, 'shielded');
  return {
    metadata: {
      resourceVersion: node.resourceVersion,
      annotations: {
        [MARKS_ANNOTATION]: Object.keys(marks).length > 0 ? canonical(marks) : null,
        ...(isShielded !== anyHas(node.marks, 'shielded') && {
          [SCALE_DOWN_DISABLED]: isShielded ? 'true' : null,
        }),
      },
      ...(drainCompleted !== undefined && { labels: { [DRAIN_COMPLETED_LABEL]: drainCompleted } }),
    },
    spec: {
      ...(taints.length !== node.taints.length && { taints }),
      ...(unschedulable !== node.unschedulable && { unschedulable: unschedulable || null }),
    },
  };
}

/** If someone lifted our cordon and set their own, it is theirs. A node being deleted stays cordoned. */
function liftOurCordon(node: Node, ours: Marks): Change {
  const isDying = node.deleting || ours.terminating;
  return ours.cordoned && !node.cordonedByOther && !isDying ? { unschedulable: false } : {};
}

export const softTaint =
  (rollout: string): NodeEdit =>
  (node) =>
    patch(node, rollout, { ...node.marks[rollout], upcoming: true });

export const shield =
  (rollout: string): NodeEdit =>
  (node) =>
    node.scaleDownDisabled && !anyHas(node.marks, 'shielded')
      ? undefined
      : patch(node, rollout, { ...node.marks[rollout], shielded: true });

export const cordon =
  (rollout: string, draining: Record<string, number>): NodeEdit =>
  (node) => {
    const ours = node.marks[rollout] ?? {};
    const cordoned = node.unschedulable ? ours.cordoned : true;
    const { held, terminating } = node.unschedulable ? ours : {};
    return patch(
      node,
      rollout,
      { ...ours, upcoming: undefined, draining, cordoned, held, terminating },
      { unschedulable: true },
    );
  };

export const hold =
  (rollout: string): NodeEdit =>
  (node) =>
    patch(node, rollout, { ...node.marks[rollout], held: true });

export const terminating =
  (rollout: string, isOn: boolean): NodeEdit =>
  (node) =>
    patch(node, rollout, { ...node.marks[rollout], terminating: isOn || undefined });

/** Whoever uncordons such a node by hand says that it lives. */
export function isTerminating(node: Node, rollout: string): boolean {
  return node.unschedulable && node.marks[rollout]?.terminating === true;
}

export const labelDrained =
  (rollout: string, now: number): NodeEdit =>
  (node) => {
    const ours = node.marks[rollout] ?? {};
    if (ours.labelled) return undefined;
    // navarchos's format, since a label value cannot hold a colon: 2019-11-29T13h34m47s.
    const drainCompleted = timestampOf(now).replace(':', 'h').replace(':', 'm').replace('Z', 's');
    const labelled = { was: node.labels[DRAIN_COMPLETED_LABEL] ?? null };
    return patch(node, rollout, { ...ours, labelled }, { drainCompleted });
  };

export const uncordon =
  (rollout: string): NodeEdit =>
  (node) => {
    const ours = node.marks[rollout] ?? {};
    return patch(node, rollout, { ...ours, cordoned: undefined, held: undefined }, liftOurCordon(node, ours));
  };

/** The node is done: its cordon and label are the result now, and nothing is left to undo. */
export const finish =
  (rollout: string): NodeEdit =>
  (node) =>
    patch(node, rollout, {});

export const undo =
  (rollout: string): NodeEdit =>
  (node) => {
    const ours = node.marks[rollout] ?? {};
    const drainCompleted = ours.labelled?.was;
    // The cordon stays ours, so that a retry can lift it.
    const { cordoned, held, terminating } = ours;
    if ((held ?? terminating) && node.unschedulable)
      return patch(node, rollout, { cordoned, held, terminating }, { drainCompleted });
    return patch(node, rollout, {}, { ...liftOurCordon(node, ours), drainCompleted });
  };
