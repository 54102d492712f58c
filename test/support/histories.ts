// With THESEUS_RECORD_HISTORIES, each lab leaves there the richest history of each workflow type and ending.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { historyToJSON } from '@temporalio/common/proto-utils';

const [MOST_EVENTS, MOST_READ] = [1500, 12];
/** They name the machine that recorded them, and no replay reads them. */
const PERSONAL = ['identity', 'stackTrace', 'workerVersion', 'binaryChecksum'];

export function readHistory(file) {
  return JSON.parse(gunzipSync(readFileSync(file)).toString());
}

function payloadsIn(text) {
  return [...text.matchAll(/"data":"([^"]*)"/g)]
    .map(([, data]) => Buffer.from(data, 'base64').toString())
    .join('\n');
}

/** How many different things happen in it. */
function richness(history) {
  const text = JSON.stringify(history);
  const kinds = /"(eventType|signalName|activity_type|activityType)":(\{"name":)?"[^"]*"/g;
  return new Set(`${text}${payloadsIn(text)}`.match(kinds)).size;
}

export async function recordHistories(temporal, folder = process.env.THESEUS_RECORD_HISTORIES) {
  if (!folder) return;
  mkdirSync(folder, { recursive: true });
  const read = new Map();
  for await (const { workflowId, runId, type, status, taskQueue } of temporal.workflow.list()) {
    const file = join(folder, `${type}.${status.name.toLowerCase()}.json.gz`);
    read.set(file, (read.get(file) ?? 0) + 1);
    if (taskQueue !== 'theseus' || read.get(file) > MOST_READ) continue;
    const fetched = await temporal.workflow.getHandle(workflowId, runId).fetchHistory();
    const { events } = JSON.parse(historyToJSON(fetched).replaceAll(`@${hostname()}`, ''), (key, value) =>
      PERSONAL.includes(key) ? undefined : value,
    );
    const text = JSON.stringify({ workflowId, events });
    const namesPaths = [process.cwd(), `${tmpdir()}/`].some((path) =>
      `${text}${payloadsIn(text)}`.includes(path),
    );
    if (namesPaths || events.length > MOST_EVENTS || !text.includes('workflowTaskCompletedEventAttributes'))
      continue;
    if (!existsSync(file) || richness({ events }) > richness(readHistory(file)))
      writeFileSync(file, gzipSync(text));
  }
}
