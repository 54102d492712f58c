import { readFileSync } from 'node:fs';

interface AuditEvent {
  auditID: string;
  verb: string;
  requestURI: string;
  requestReceivedTimestamp: string;
  objectRef?: { resource?: string; subresource?: string; namespace?: string; name?: string };
}

/** What workers and commands have asked of a control plane that was started with `audit`. */
export function auditEventsOf({ auditLog }: { auditLog: string }): AuditEvent[] {
  // The last line may be half written.
  const lines = readFileSync(auditLog, 'utf8').split('\n').slice(0, -1);
  return lines.map((line) => JSON.parse(line) as AuditEvent);
}

export function isAuditedWrite({ verb, objectRef }: AuditEvent): boolean {
  return !['get', 'list', 'watch'].includes(verb) && objectRef?.resource !== 'selfsubjectaccessreviews';
}
