import { plain } from './text.ts';

/**
 * Text that stays text in a paragraph or a table cell. GitHub finds mentions and links after it has
 * undone escapes, so a word joiner breaks those up.
 */
export function markdownText(text: string): string {
  return plain(text)
    .trim()
    .replace(/[\\`*_[\]{}<>|&~#!$]/g, '\\$&')
    .replace(/^([-+=])|^(\d+)([.)])/, (_, mark?: string, digits?: string, end?: string) =>
      mark ? `\\${mark}` : `${digits}\\${end}`,
    )
    .replace(/@|:(?=\/\/)|#(?=\d)|\bwww(?=\.)/gi, '$&\u2060');
}
