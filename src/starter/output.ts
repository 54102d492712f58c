// Results go to stdout, and everything else to stderr.
import { stringify } from 'yaml';
import { plain } from '../rules/text.ts';

export type Format = 'json' | 'yaml';

export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${plain(line)}\n`).join(''));
}

export function note(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${plain(line)}\n`).join(''));
}

export function printData(data: unknown, format: Format): void {
  const text =
    format === 'json'
      ? `${JSON.stringify(data, null, 2)}\n`
      : stringify(data, { aliasDuplicateObjects: false, version: '1.1' });
  // Both formats put these controls in double quotes, but leave them for a terminal to act on.
  process.stdout.write(
    text.replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`),
  );
}

export function asList(items: unknown[]): object {
  return { apiVersion: 'v1', kind: 'List', items };
}

export function table(rows: string[][]): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('   ')
      .trimEnd(),
  );
}
