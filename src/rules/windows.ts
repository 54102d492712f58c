import { Cron } from 'croner';
import { milliseconds } from '../api/duration.ts';
import type { Window } from '../api/nodes/strategy.ts';

interface WindowState {
  isOpen: boolean;
  /** When to ask again: the next opening, or the end of a window that is open. Absent for "always". */
  changesAt?: number;
}

const HOUR_MS = 3_600_000;

/**
 * croner works in local time. Just after clocks go forward it passes over a start that was moved out
 * of the skipped hour, and in the hour that repeats it can name a start that has passed. So it is
 * asked from an hour earlier as well, and from later on if need be.
 */
function startAfter(cron: Cron, instant: number): number {
  const next = (from: number): number => cron.nextRun(new Date(from))?.getTime() ?? Infinity;
  const starts = [next(instant - HOUR_MS), next(instant)].filter((start) => start > instant);
  return starts.length > 0 ? Math.min(...starts) : next(instant + HOUR_MS);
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
