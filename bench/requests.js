import { auditEventsOf, isAuditedWrite } from '../dist/lab/audit.js';

/** The requests that workers and commands made of an API server of the lab between two times. */
export function requestsBetween({ cluster }, from, to) {
  const events = auditEventsOf(cluster).filter(
    ({ requestReceivedTimestamp: at }) => Date.parse(at) >= from && Date.parse(at) <= to,
  );
  // A watch is logged when it starts and when it ends.
  return [...new Map(events.map((event) => [event.auditID, event])).values()];
}

export function writesBetween(lab, from, to) {
  return requestsBetween(lab, from, to).filter(isAuditedWrite);
}
