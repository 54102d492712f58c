import { SdkComponent } from '@temporalio/common';
import { DefaultLogger, type LogEntry, Runtime } from '@temporalio/worker';
import { destination, type Level, type Logger, pino, stdTimeFunctions } from 'pino';
import { messageOf, UsageError } from '../api/errors.ts';

const MOST_FRAMES = 5;
const MOST_CAUSES = 4;
const LONGEST_ERROR = 2000;

/** An error's words and those of its causes. Only a bug has a stack worth reading. */
function errorFields(error: unknown): object {
  if (error === undefined) return {};
  const messages = [];
  let cause: unknown = error;
  for (; cause !== undefined && messages.length < MOST_CAUSES; cause = (cause as Error | null)?.cause)
    messages.push(messageOf(cause));
  // An error from a workflow's thread has lost its class, which only the head of its stack still names.
  const stack = error instanceof Error && !/^\w+Failure\b/.test(error.stack ?? '') ? error.stack : undefined;
  return {
    error: messages.join(': ').slice(0, LONGEST_ERROR),
    stack: stack?.match(/(?<=^\s+at ).*/gm)?.slice(0, MOST_FRAMES),
  };
}

function forward(log: Logger, { level, message, meta = {} }: LogEntry): void {
  const { error, ...fields } = meta as Record<string, unknown>;
  const isOurs =
    fields.sdkComponent === SdkComponent.workflow || fields.sdkComponent === SdkComponent.activity;
  // Below a warning, the SDK tells of every task, and prints the options that it was given.
  if (!isOurs && level !== 'WARN' && level !== 'ERROR') return;
  log[level.toLowerCase() as Level]({ ...fields, taskToken: undefined, ...errorFields(error) }, message);
}

/**
 * JSON lines on stderr or in `file`, Temporal's own included. Call it once in a process. Temporal's
 * runtime takes its logger and its metrics exporter together, so that starts here too.
 */
export function startLogging(level: Level, file?: string, metricsAddress?: string): Logger {
  const log = pino(
    {
      level,
      base: undefined,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination({ dest: file ?? 2, sync: true }),
  );
  const prometheus = { countersTotalSuffix: true, unitSuffix: true, useSecondsForDurations: true };
  try {
    Runtime.install({
      logger: new DefaultLogger('DEBUG', (entry) => forward(log, entry)),
      telemetryOptions: {
        logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} },
        ...(metricsAddress && { metrics: { prometheus: { ...prometheus, bindAddress: metricsAddress } } }),
      },
      // The commands decide what a signal means.
      shutdownSignals: [],
    });
  } catch (error) {
    throw metricsAddress
      ? new UsageError(`Cannot serve metrics on ${metricsAddress}: ${messageOf(error)}`)
      : error;
  }
  return log;
}
