import { isMapping } from '../api/mapping.ts';

export const byCodeUnit = (a: string, b: string): number => Number(a > b) - Number(a < b);
const padded = (name: string): string => name.replace(/\d+/g, (digits) => digits.padStart(20, '0'));

/** `node-2` before `node-10`, whatever the locale. */
export function byName(a: string, b: string): number {
  return byCodeUnit(padded(a), padded(b)) || byCodeUnit(a, b);
}

/** JSON with sorted keys: equal for equal values, whichever order their fields were written in. */
export function canonical(value: unknown): string {
  return JSON.stringify(value, (_key, part: unknown) =>
    isMapping(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => byCodeUnit(a, b))) : part,
  );
}

function isBlank(value: unknown): boolean {
  return typeof value === 'object'
    ? Object.keys(value ?? {}).length === 0
    : value === undefined || value === '';
}

/**
 * The paths at which `actual` lacks something of `wanted`. It may have more, such as the defaults of a
 * newer provider. Only paths are returned, since the values may be a Secret's.
 */
export function shortfalls(wanted: unknown, actual: unknown, path = ''): string[] {
  if (isBlank(wanted) && isBlank(actual)) return [];
  if (Array.isArray(wanted) && Array.isArray(actual) && wanted.length === actual.length)
    return wanted.flatMap((item, index) => shortfalls(item, actual[index], `${path}[${index}]`));
  if (isMapping(wanted) && (isMapping(actual) || actual === undefined))
    return Object.entries(wanted).flatMap(([key, value]) =>
      shortfalls(value, actual?.[key], path ? `${path}.${key}` : key),
    );
  return wanted === actual || wanted === undefined ? [] : [path];
}
