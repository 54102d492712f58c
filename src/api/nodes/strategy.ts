import { z } from 'zod';
import { durationSchema } from '../duration.ts';
import { fields } from '../fields.ts';

const LIMIT_HINT = 'must be a whole number from 1, or a percentage such as "25%"';

export const strategySchema = fields({
  maxUnavailable: z
    .union(
      [z.int(LIMIT_HINT).min(1, LIMIT_HINT), z.string().regex(/^(100|[1-9]\d?)%$/, LIMIT_HINT)],
      LIMIT_HINT,
    )
    .describe('A node starts only while fewer than this many are in progress in the whole cluster.'),
  drainTimeout: durationSchema.describe('Deadline for a node to empty.'),
  healthTimeout: durationSchema.describe('Deadline for the moved workloads to be Ready.'),
  onFailure: z.enum(['Fail', 'Pause', 'Skip']).describe('What a failed node does to the rollout.'),
  force: z.boolean().describe('Also evict pods that have no controller. Never overrides a budget.'),
  jobPods: z.enum(['Evict', 'Wait']).describe('Wait lets Jobs finish.'),
  afterDrain: z.enum(['Keep', 'Uncordon', 'Delete']).describe('What becomes of an empty node.'),
}).partial();

export type StrategySpec = z.infer<typeof strategySchema>;

const DEFAULTS = {
  maxUnavailable: 1,
  drainTimeout: '1h',
  healthTimeout: '10m',
  onFailure: 'Fail',
  force: false,
  jobPods: 'Evict',
  afterDrain: 'Keep',
} satisfies StrategySpec;

export type Strategy = StrategySpec & Required<Pick<StrategySpec, keyof typeof DEFAULTS>> & { pace: boolean };

export function withDefaults(spec: StrategySpec = {}, pace = false): Strategy {
  return { ...DEFAULTS, ...spec, pace };
}
