import { setTimeout as delay } from 'node:timers/promises';
import { TemporalFailure } from '@temporalio/common';
import type { Looked } from '../api/messages.ts';
import { ROUTINE_WAITS, type Wait } from '../api/status.ts';
import type { KubeObject } from '../api/kubernetes.ts';
import type { Informer } from '../kube/informer.ts';
import { mostPressing } from '../rules/status.ts';
import { troubleOf } from './failures.ts';
import type { Scope } from './scope.ts';

/** With no event, the cache is looked at again this often, for what is due by the clock. */
const IDLE_MS = 500;
/** The least time between two looks, which gathers a burst of events. The first event after a lull waits for nothing. */
const GATHER_MS = 20;
const MOST_WAITS = 20;
/** A worker has more activity slots than this, so that writes and clean-up always find one. */
export const MOST_WAITING = 500;
const LONGEST_PACE_MS = 10_000;

interface Source {
  current: (signal: AbortSignal) => Promise<unknown>;
  subscribe: (wake: () => void) => () => void;
}

/** An informer, of whose changes only those to objects that `matter` cause a look. */
export function source<T, Raw extends KubeObject>(
  informer: Informer<T, Raw>,
  matter: (item: T) => boolean,
): Source {
  return {
    current: (signal) => informer.current(signal),
    subscribe: (wake) =>
      informer.subscribe(({ before, after }) => {
        const item = after ?? before;
        if (item === undefined || matter(item)) wake();
      }),
  };
}

/** Sends changes to the workflow. Each lengthens its history, so all but a new obstacle go ever less often. */
class Reporter {
  private sent = '';
  private count = 0;
  private sentAt = Date.now();
  private readonly obstacles = new Set<string>();
  private sending?: Promise<void>;

  constructor(
    private readonly scope: Scope,
    private readonly routineAfterMs = 1000,
  ) {}

  offer(waits: Wait[], detail: () => unknown): void {
    const obstacles = waits
      .filter(({ reason }) => !ROUTINE_WAITS.includes(reason))
      .map(({ object, reason }) => `${reason} ${object}`);
    const isNews = obstacles.some((obstacle) => !this.obstacles.has(obstacle));
    const interval = isNews
      ? Math.min(3000, 1000 + 100 * this.count)
      : Math.min(60_000, this.routineAfterMs + 100 * this.count);
    if (this.sending || Date.now() - this.sentAt < interval) return;
    const update = { waits, detail: detail() };
    const text = JSON.stringify(update);
    if (text === this.sent) return;
    this.sentAt = Date.now();
    this.count++;
    for (const obstacle of obstacles) this.obstacles.add(obstacle);
    this.sending = this.scope
      .report(waits, update.detail)
      .then(
        () => void (this.sent = text),
        // It is offered again at the next look.
        () => undefined,
      )
      .finally(() => (this.sending = undefined));
  }
}

interface Waiting<T> {
  sources: Source[];
  /** Runs only while every source is current. It may call `wake` later, to be run again. */
  look: (wake: () => void) => Promise<Looked<T>> | Looked<T>;
  detail?: () => unknown;
  /** How soon a wait that is no obstacle is worth telling of. */
  routineAfterMs?: number;
}

/** Looks at every relevant change until `look` is done. It has no deadline: that is the workflow's timer. */
export async function waitUntil<T>(
  scope: Scope,
  { sources, look, detail, routineAfterMs }: Waiting<T>,
): Promise<Looked<T>> {
  const { signal } = scope;
  const lookAtCurrent = async (wake: () => void): Promise<Looked<T>> => {
    await Promise.all(sources.map((each) => each.current(signal)));
    return look(wake);
  };
  if (!scope.isLocal && scope.waiting.size >= MOST_WAITING) throw new Error('the worker has too many waits');
  scope.waiting.add(signal);
  const reporter = new Reporter(scope, routineAfterMs);
  let wake = (): void => undefined;
  const subscriptions = sources.map((each) => each.subscribe(() => wake()));
  try {
    for (;;) {
      const woken = new Promise<void>((resolve) => (wake = resolve));
      let pause = GATHER_MS;
      const looked = await lookAtCurrent(() => wake()).catch((error: unknown): Looked<T> => {
        signal.throwIfAborted();
        if (error instanceof TemporalFailure) throw error;
        pause = IDLE_MS;
        return { waits: [troubleOf(error)] };
      });
      if ('done' in looked) return looked;
      const waits = mostPressing(looked.waits, MOST_WAITS);
      if (scope.isLocal) return { waits };
      reporter.offer(waits, detail ?? (() => undefined));
      const nextLookAt = performance.now() + pause;
      const idle = setTimeout(wake, IDLE_MS);
      await woken;
      clearTimeout(idle);
      await delay(Math.max(0, nextLookAt - performance.now()), undefined, { signal });
    }
  } finally {
    scope.waiting.delete(signal);
    for (const unsubscribe of subscriptions) unsubscribe();
  }
}

/** For what has no watch: `look` runs ever less often, and in between its last result or error stands. */
export function paced<T>(look: () => Promise<Looked<T>>): () => Promise<Looked<T>> {
  const started = Date.now();
  let last: { result: Promise<Looked<T>>; at: number } | undefined;
  return () => {
    const now = Date.now();
    if (!last || now - last.at >= Math.min(LONGEST_PACE_MS, (now - started) / 4))
      last = { result: look(), at: now };
    return last.result;
  };
}
