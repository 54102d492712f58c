import { once } from 'node:events';
import { createServer } from 'node:http';
import { messageOf, UsageError } from '../api/errors.ts';

export type WorkerState = 'starting' | 'running' | 'stopping';

/**
 * Serves the probes for as long as the process lives. Neither asks Temporal or the API server: a
 * restart mends no outage, and replicas that turn unready together close their own disruption budget.
 */
export async function serveHealth(
  { host, port }: { host: string; port: number },
  stateNow: () => WorkerState,
): Promise<void> {
  const server = createServer((request, response) => {
    const state = stateNow();
    const path = request.url?.split('?')[0];
    const status = path === '/healthz' ? 200 : path !== '/readyz' ? 404 : state === 'running' ? 200 : 503;
    response.writeHead(status, { 'content-type': 'text/plain' }).end(status === 404 ? '' : `${state}\n`);
  });
  await once(server.listen(port, host).unref(), 'listening').catch((error: unknown) => {
    throw new UsageError(`Cannot serve the probes: ${messageOf(error)}`);
  });
}
