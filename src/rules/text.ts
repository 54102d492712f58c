/** Text from a cluster or a manifest, with nothing left that a terminal would act on. */
export function plain(text: string): string {
  return text
    .replace(/\s+/g, (space) => (/[\n\r\t]/.test(space) ? ' ' : space))
    .replace(/[\p{Cc}\p{Bidi_Control}]/gu, '\uFFFD');
}

export function shorten(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

/** `a, b, c and 4 more` */
export function some(names: string[], most = 5, total = names.length): string {
  const shown = names.slice(0, most);
  return shown.join(', ') + (total > shown.length ? ` and ${total - shown.length} more` : '');
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** One word for a POSIX shell. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

export const byCodeUnit = (a: string, b: string): number => Number(a > b) - Number(a < b);
const padded = (name: string): string => name.replace(/\d+/g, (digits) => digits.padStart(20, '0'));

/** `node-2` before `node-10`, whatever the locale. */
export function byName(a: string, b: string): number {
  return byCodeUnit(padded(a), padded(b)) || byCodeUnit(a, b);
}

/** JSON with sorted keys: equal for equal values, whichever order their fields were written in. */
export function canonical(value: unknown): string {
  return JSON.stringify(value, (_key, part: unknown) =>
    typeof part === 'object' && part !== null && !Array.isArray(part)
      ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => byCodeUnit(a, b)))
      : part,
  );
}
