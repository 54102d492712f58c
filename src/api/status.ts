import { z } from 'zod';

/** Lists in a status hold at most this many entries, beside an exact count. */
export const MOST_LISTED = 500;

export const WAIT_REASONS = [
  'Paused',
  'Pausing',
  'Suspended',
  'NodeFailed',
  'Approval',
  'CleaningUp',
  'ClusterUnreachable',
  'Forbidden',
  'Retrying',
  'ClassUnusable',
  'ProviderError',
  'Frozen',
  'RolloutBlocked',
  'OutsideWindow',
  'MaxUnavailable',
  'HigherPriority',
  'EarlierArrival',
  'NodeBusy',
  'OtherZone',
  'ControlPlaneBusy',
  'ControlPlaneNotReady',
  'NodeNotTerminable',
  'PodHasNoController',
  'PodPinnedToNode',
  'PodKeepsReturning',
  'EvictionFailed',
  'DisruptionBudget',
  'EvictionRefused',
  'DoNotDisrupt',
  'JobRunning',
  'Pacing',
  'NodeUncordoned',
  'NodeNotReady',
  'PodTerminating',
  'VolumeAttached',
  'HookRunning',
  'Reboot',
  'ReplacementNode',
  'WorkloadNotReady',
  'MachineUnhealthy',
  'OrphanInUse',
  'MachineJoining',
  'MinReadySeconds',
  'MachineLeaving',
  'InstanceStopping',
] as const;
export type WaitReason = (typeof WAIT_REASONS)[number];

/** The ordinary course of a rollout, worth no notice unless it lasts. */
export const ROUTINE_WAITS: readonly WaitReason[] = [
  'PodTerminating',
  'WorkloadNotReady',
  'Pacing',
  'Pausing',
  'CleaningUp',
  'MachineJoining',
  'MinReadySeconds',
  'MachineLeaving',
  'InstanceStopping',
];

/** While one of these is listed, nothing moves until someone acts. */
export const NEEDS_A_PERSON: readonly WaitReason[] = ['Paused', 'Approval'];

const timestamp = z.iso.datetime();

const waitingForSchema = z.object({
  object: z.string(),
  reason: z.enum(WAIT_REASONS),
  message: z.string(),
  since: timestamp,
});
export type WaitingFor = z.infer<typeof waitingForSchema>;
export type Wait = Omit<WaitingFor, 'since'>;

const lastSignalSchema = z.object({
  name: z.string(),
  accepted: z.boolean(),
  reason: z.string(),
  time: timestamp,
});
export type LastSignal = z.infer<typeof lastSignalSchema>;

export const conditionSchema = z.object({
  type: z.string(),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: z.string(),
  message: z.string(),
  lastUpdateTime: timestamp,
  lastTransitionTime: timestamp,
});
export type Condition = z.infer<typeof conditionSchema>;

export const phaseSchema = z.enum(['New', 'InProgress', 'Completed', 'Failed', 'Cancelled']);
export type Phase = z.infer<typeof phaseSchema>;
export type FinalPhase = Exclude<Phase, 'New' | 'InProgress'>;

export function isFinal(phase: Phase): phase is FinalPhase {
  return phase !== 'New' && phase !== 'InProgress';
}

const actorStatusShape = {
  observedGeneration: z.int().optional(),
  /** Which installation acts on the object, and through which workflow. */
  driver: z
    .object({ installation: z.string(), installationId: z.string(), workflowId: z.string() })
    .optional(),
  message: z.string().optional(),
  waitingFor: z.array(waitingForSchema),
  lastSignal: lastSignalSchema.optional(),
};

export const drivenStatusShape = {
  phase: phaseSchema,
  ...actorStatusShape,
  completionTimestamp: timestamp.optional(),
  conditions: z.array(conditionSchema),
};

export const keptStatusShape = {
  ...actorStatusShape,
  /** By the `pause` control. It is stored so that it outlasts a terminated keeper. */
  paused: z.boolean().optional(),
};

/** What becomes a Kubernetes Event. */
export interface Notice {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  /** The same for the same occurrence, so that telling it twice makes one Event. */
  key: string;
}

export const namedReasonSchema = z.object({ name: z.string(), reason: z.string() });
export type NamedReason = z.infer<typeof namedReasonSchema>;

/** Kubernetes timestamps have whole seconds. */
export function timestampOf(epochMs: number): string {
  return new Date(epochMs).toISOString().replace(/\.\d+Z$/, 'Z');
}
