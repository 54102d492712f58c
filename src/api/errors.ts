/** A mistake in how a command was called or set up. Its message is all that the person needs. */
export class UsageError extends Error {}

/** Temporal, or a worker, does not answer. */
export class UnreachableError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
