import type { z } from 'zod';
import type { strategySchema } from './strategy-schema.ts';

type StrategySpec = z.infer<typeof strategySchema>;
export type Window = NonNullable<StrategySpec['windows']>[number];
export type HookName = 'beforeDrain' | 'afterDrain';
export type Hook = NonNullable<NonNullable<StrategySpec['hooks']>[HookName]>;
export const DEFAULT_HOOK_TIMEOUT = '30m';

const DEFAULTS = {
  maxUnavailable: 1,
  drainTimeout: '1h',
  healthTimeout: '10m',
  onFailure: 'Fail',
  force: false,
  jobPods: 'Evict',
  afterDrain: 'Keep',
  replacementTimeout: '20m',
  surgeWorkloads: false,
  waitForReplacement: false,
  waitForReboot: false,
  canary: 0,
} satisfies StrategySpec;

/** What a strategy has beside its spec: from annotations, or as a Machine's. */
interface Annotated {
  pace: boolean;
  poolLabel?: string;
  /** The machine has been deleted and goes in any case, so a pinned or returning pod does not hold it. */
  isDoomed?: true;
  maxEvictRetries?: number;
}

export type Strategy = StrategySpec & Required<Pick<StrategySpec, keyof typeof DEFAULTS>> & Annotated;

export function withDefaults(spec: StrategySpec = {}, pace = false, poolLabel?: string): Strategy {
  return { ...DEFAULTS, waitForReplacement: spec.afterDrain === 'Terminate', ...spec, pace, poolLabel };
}

/** How a deleted Machine's node is drained. As in Gardener, pods without a controller go too. */
export function machineDrain(maxEvictRetries?: number): Strategy {
  return { ...withDefaults({ force: true, afterDrain: 'Terminate' }), isDoomed: true, maxEvictRetries };
}
