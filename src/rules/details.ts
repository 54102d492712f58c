import type { ManagedObject } from '../api/manifest.ts';
import type { WaitingFor } from '../api/status.ts';
import { markdownText } from './markdown.ts';
import { headline, nodesInProgress } from './summary.ts';
import { shorten, some } from './text.ts';

const MOST_ROWS = 10;

/** The UI also sets type: it would turn 1/5 into a fraction, -- into a dash and (c) into a symbol. */
function text(raw: string): string {
  return markdownText(raw)
    .replace(/(?<=-)-|(?<=\.)\.|\((?=(c|r|tm)\))/gi, '\\$&')
    .replace(/(?<=\d)\/(?=\d)/g, '\u2060/');
}

/** The UI gives cells no padding, so an em space keeps the columns apart. */
function progressTable(rows: string[][]): string {
  const line = ([state = '', names = '']: string[]): string =>
    `| ${text(state).replaceAll(' ', '\u00a0')}\u2003 | ${text(names)} |`;
  return [line(['Progress', 'Nodes']), '| :-- | :-- |', ...rows.map(line)].join('\n');
}

/** A paragraph, since the UI's pane is too narrow for sentences in a table. */
function waitParagraph({ reason, object, message, since }: WaitingFor): string {
  return `**Waiting: ${reason}.** ${text(shorten(`${object} ${message}`, 600))} (since ${text(since)})`;
}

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

/** The current details that the Temporal UI shows. */
export function detailsOf(object: ManagedObject): string {
  const { message, waitingFor, lastSignal } = object.status;
  const progress = progressRows(object);
  return [
    `**${text(headline(object))}**`,
    message && text(shorten(message, 1000)),
    progress.length > 0 && progressTable(progress),
    ...waitingFor.slice(0, MOST_ROWS).map(waitParagraph),
    waitingFor.length > MOST_ROWS && `… and ${waitingFor.length - MOST_ROWS} more in the status query.`,
    lastSignal &&
      text(
        `Last signal: ${lastSignal.name}, ${lastSignal.accepted ? 'accepted' : 'refused'}. ${shorten(lastSignal.reason, 300)}`,
      ),
  ]
    .filter(Boolean)
    .join('\n\n');
}
