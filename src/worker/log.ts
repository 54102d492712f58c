import { DefaultLogger, Runtime } from '@temporalio/worker';
import { destination, type Level, type Logger, pino, stdTimeFunctions } from 'pino';

/** JSON lines on stderr or in `file`, Temporal's own included. Call it once in a process. */
export function startLogging(level: Level, file?: string): Logger {
  const log = pino(
    {
      level,
      base: undefined,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination({ dest: file ?? 2, sync: true }),
  );
  Runtime.install({
    logger: new DefaultLogger(level === 'debug' ? 'DEBUG' : 'WARN', ({ level: name, message, meta }) => {
      const { error, ...fields } = (meta ?? {}) as Record<string, unknown>;
      log[name.toLowerCase() as Level]({ ...fields, taskToken: undefined, err: error }, message);
    }),
    telemetryOptions: { logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} } },
    // The commands decide what a signal means.
    shutdownSignals: [],
  });
  return log;
}
