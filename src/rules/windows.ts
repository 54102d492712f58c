import { Cron } from 'croner';
import { milliseconds } from '../api/duration.ts';
import type { Window } from '../api/nodes/strategy.ts';

export interface WindowState {
  isOpen: boolean;
  /** When to ask again: the next opening, or the end of a window that is open. Absent for "always". */
  changesAt?: number;
}

const HOUR_MS = 3_600_000;

/**
 * In the hour that repeats when clocks go back, croner can answer with the first occurrence of a
 * local time although that has passed, so it is asked again from further on.
 */
function startAfter(cron: Cron, instant: number): number {
  for (let from = instant; from <= instant + 2 * HOUR_MS; from += HOUR_MS / 4) {
    const start = cron.nextRun(new Date(from))?.getTime() ?? Infinity;
    if (start > instant) return start;
  }
  return Infinity;
}

/** A window opens by the wall clock of its time zone, and stays open for its duration in real time. */
export function windowState(windows: Window[] | undefined, now: number): WindowState {
  if (!windows) return { isOpen: true };
  const spans = windows.map(({ schedule, duration, timeZone = 'UTC' }) => {
    const length = milliseconds(duration);
    const start = startAfter(new Cron(schedule, { timezone: timeZone }), now - length);
    return { start, end: start + length };
  });
  const open = spans.filter(({ start }) => start <= now);
  return open.length > 0
    ? { isOpen: true, changesAt: Math.max(...open.map(({ end }) => end)) }
    : { isOpen: false, changesAt: Math.min(...spans.map(({ start }) => start)) };
}
