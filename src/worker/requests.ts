// Logs and metrics for the worker's requests to the API server.
import type { MetricMeter } from '@temporalio/common';
import type { Logger } from 'pino';
import { messageOf } from '../api/errors.ts';
import type { Connection, RequestOutcome } from '../kube/connection.ts';
import { hasStatus } from '../kube/errors.ts';

const EVICTION_RESULTS = ['accepted', 'budget', 'gone', 'refused', 'unanswered'] as const;

function evictionResult({ status, error }: RequestOutcome): (typeof EVICTION_RESULTS)[number] {
  if (error === undefined) return 'accepted';
  if (status === undefined) return 'unanswered';
  if (hasStatus(error, 429) && error.causes.includes('DisruptionBudget')) return 'budget';
  return status === 404 ? 'gone' : 'refused';
}

/** Returns how to stop. */
export function recordRequests(connection: Connection, log: Logger, meter: MetricMeter): () => void {
  const requests = meter.createCounter('theseus_api_requests', undefined, 'Requests to the API server');
  const waited = meter.createCounter('theseus_api_wait_milliseconds', undefined, 'Time until their answers');
  const evictions = meter.createCounter('theseus_evictions', undefined, 'Eviction requests');
  // A series that first appears at 1 shows no increase.
  for (const result of EVICTION_RESULTS) evictions.add(0, { result });
  let wasAnswered = true;

  const record = (outcome: RequestOutcome): void => {
    const { verb, resource, path, status, durationMs } = outcome;
    const error = outcome.error === undefined ? undefined : messageOf(outcome.error);
    requests.add(1, { verb, resource, code: `${status ?? 'none'}` });
    waited.add(Math.round(durationMs), { verb, resource });

    const isAnswered = status !== undefined;
    if (isAnswered && !wasAnswered) log.info('the API server answers again');
    if (!isAnswered && wasAnswered) log.warn({ error }, 'the API server does not answer');
    wasAnswered = isAnswered;

    if (resource !== 'pods/eviction') return;
    const result = evictionResult(outcome);
    evictions.add(1, { result });
    const pod = /namespaces\/([^/]+)\/pods\/([^/]+)/.exec(path)?.slice(1).join('/');
    log.debug({ pod, result, error }, 'eviction');
  };
  connection.events.on('request', record);
  return () => connection.events.off('request', record);
}
