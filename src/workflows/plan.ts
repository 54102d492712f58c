import { ApplicationFailure } from '@temporalio/workflow';
import { isMapping } from '../api/manifest.ts';
import { FAILURE } from '../api/messages.ts';
import type { Plan } from '../api/plan.ts';
import { regular } from './calls.ts';
import { admit, explain } from './failures.ts';

/** Someone is waiting at a terminal, so trouble is reported after a few tries. */
const TRIES = 4;

export async function TheseusPlan(request?: { manifest?: unknown; again?: boolean }): Promise<Plan> {
  const given = request?.manifest;
  const isLone = isMapping(given) && given.kind === 'NodeReplacement';
  const manifest = isLone ? admit('NodeReplacement', given) : admit('NodeRollout', given);
  try {
    return await regular('Read the cluster and plan', TRIES).planRollout({
      manifest,
      again: request?.again === true,
    });
  } catch (error) {
    throw ApplicationFailure.nonRetryable(explain(error), FAILURE.failed);
  }
}
