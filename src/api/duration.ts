const UNIT_MS = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 3.6e6 };
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/g;
const LONGEST_MS = 8760 * UNIT_MS.h;

export const DURATION_HINT = 'must be a duration such as 90s or 1h30m, above zero and at most 8760h';

/** Milliseconds in a Go-style duration, or undefined for anything that `DURATION_HINT` rules out. */
export function parseDuration(text: string): number | undefined {
  if (text.length > 64 || text.replace(TERM, '') !== '') return undefined;
  let total = 0;
  for (const [, amount, unit] of text.matchAll(TERM)) {
    total += Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS];
  }
  return total > 0 && total <= LONGEST_MS ? Math.ceil(total) : undefined;
}

/** For durations that a schema has already accepted. */
export function milliseconds(text: string): number {
  const parsed = parseDuration(text);
  if (parsed === undefined) throw new RangeError(`${JSON.stringify(text)} ${DURATION_HINT}`);
  return parsed;
}
