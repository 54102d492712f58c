import { ApplicationFailure } from '@temporalio/common';
import { messageOf } from '../api/errors.ts';
import { FAILURE } from '../api/messages.ts';
import type { Wait } from '../api/status.ts';
import { ApiError, ConnectionError, hasStatus } from '../kube/errors.ts';
import { ProviderError } from './machines/providers/provider.ts';

/** A failure that trying again would not mend. */
export function refusal(message: string, type: string = FAILURE.refused): ApplicationFailure {
  return ApplicationFailure.nonRetryable(message, type);
}

/** An error that knows which wait it causes. */
export class Trouble extends Error {
  constructor(readonly wait: Wait) {
    super(`${wait.object} ${wait.message}`);
  }
}

/** Any other error may pass, a missing permission included, so it is shown and retried. */
export function troubleOf(error: unknown): Wait {
  if (error instanceof Trouble) return error.wait;
  if (error instanceof ProviderError)
    return { object: 'provider', reason: 'ProviderError', message: error.message };
  const isAway = error instanceof ConnectionError || hasStatus(error, 502, 503, 504);
  const isForbidden = error instanceof ApiError && (error.lacksPermission || error.status === 401);
  const reason = isAway ? 'ClusterUnreachable' : isForbidden ? 'Forbidden' : 'Retrying';
  return { object: 'cluster', reason, message: messageOf(error) };
}
