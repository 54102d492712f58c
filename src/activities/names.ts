import { createHash } from 'node:crypto';

export function digest(text: string, length: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, length);
}

/** A valid object name that starts with as much of `readable` as fits, and is unique to `unique`. */
export function derivedName(readable: string, unique: string): string {
  return `${readable.slice(0, 200).replace(/[.-]+$/, '')}-${digest(unique, 8)}`;
}
