import { isGrpcServiceError, ServiceError, WorkflowFailedError } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import { messageOf, UnreachableError, UsageError } from '../api/errors.ts';
import { FAILURE } from '../api/messages.ts';

export const EXIT = {
  done: 0,
  failed: 1,
  badInput: 2,
  timedOut: 3,
  unreachable: 4,
  needsPerson: 5,
  interrupted: 130,
} as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** Ends a command early, with a code that its error type does not imply. */
export class Exit extends Error {
  constructor(
    readonly code: ExitCode,
    message: string,
  ) {
    super(message);
  }
}

export function exitFor(error: unknown): Exit {
  if (error instanceof Exit) return error;
  if (error instanceof UsageError) return new Exit(EXIT.badInput, error.message);
  if (error instanceof UnreachableError) return new Exit(EXIT.unreachable, error.message);
  if (error instanceof WorkflowFailedError && error.cause instanceof ApplicationFailure) {
    return new Exit(error.cause.type === FAILURE.invalid ? EXIT.badInput : EXIT.failed, error.cause.message);
  }
  if (error instanceof ServiceError || isGrpcServiceError(error)) {
    return new Exit(
      EXIT.unreachable,
      `Temporal did not take the request: ${messageOf(error.cause ?? error)}`,
    );
  }
  return new Exit(EXIT.failed, messageOf(error));
}

/** Aborts on SIGINT, SIGTERM or SIGHUP. A second one ends the process at once. */
export function interruption(message: string): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    let first = 0;
    process.on(name, () => {
      first ||= Date.now();
      // npm passes on the Ctrl-C that the terminal has sent us already.
      if (Date.now() - first > 500) process.exit(EXIT.interrupted);
      controller.abort(new Exit(EXIT.interrupted, message));
    });
  }
  return controller.signal;
}

export function whenAborted(signal: AbortSignal): Promise<never> {
  return new Promise((_, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort, { once: true });
  });
}
