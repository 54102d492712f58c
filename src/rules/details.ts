import type { ManagedObject } from '../api/manifest.ts';
import { markdownTable, markdownText } from './markdown.ts';
import { headline, nodesInProgress } from './summary.ts';
import { shorten, some } from './text.ts';

const MOST_ROWS = 10;

function progressRows(object: ManagedObject): string[][] {
  const working = nodesInProgress(object)
    .slice(0, MOST_ROWS * 2)
    .map(({ name, step }) => [step, name]);
  if (object.kind === 'NodeReplacement') {
    const {
      nodePodsCount = 0,
      evictedPodsCount = 0,
      ignoredPodsCount = 0,
      failedPodsCount = 0,
    } = object.status;
    return [
      ...working,
      [
        'Pods',
        `${nodePodsCount} at the cordon: ${evictedPodsCount} evicted, ${ignoredPodsCount} ignored, ${failedPodsCount} held`,
      ],
    ];
  }
  const {
    replacementsCreated = [],
    replacementsCompleted = [],
    replacementsFailed = [],
    ...counts
  } = object.status;
  const {
    replacementsCreatedCount: all = 0,
    replacementsCompletedCount: done = 0,
    replacementsFailedCount: failed = 0,
  } = counts;
  const failedNames = replacementsFailed.map(({ name }) => name);
  const started = new Set([
    ...replacementsCompleted,
    ...failedNames,
    ...nodesInProgress(object).map(({ name }) => name),
  ]);
  const row = (state: string, names: string[], count: number): string[][] =>
    count > 0 ? [[`${state} (${count})`, some(names, 8, count)]] : [];
  return [
    ...row('Done', replacementsCompleted, done),
    ...row('Failed', failedNames, failed),
    ...working,
    ...row(
      'To come',
      replacementsCreated.filter((name) => !started.has(name)),
      all - done - failed - nodesInProgress(object).length,
    ),
  ];
}

/** The current details that the Temporal UI shows, well within its 20,000 bytes. */
export function detailsOf(object: ManagedObject): string {
  const { message, waitingFor, lastSignal } = object.status;
  const waits = waitingFor
    .slice(0, MOST_ROWS)
    .map((wait) => [wait.reason, shorten(`${wait.object} ${wait.message}`, 400), wait.since]);
  const progress = progressRows(object);
  return [
    `**${markdownText(headline(object))}**`,
    message && markdownText(shorten(message, 1000)),
    waits.length > 0 && markdownTable(['Waiting for', 'Why', 'Since'], waits),
    progress.length > 0 && markdownTable(['Progress', 'Nodes'], progress),
    lastSignal &&
      markdownText(
        `Last signal: ${lastSignal.name}, ${lastSignal.accepted ? 'accepted' : 'refused'}. ${shorten(lastSignal.reason, 300)}`,
      ),
  ]
    .filter(Boolean)
    .join('\n\n');
}
