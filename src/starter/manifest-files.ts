import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { getStreamAsBuffer, MaxBufferError } from 'get-stream';
import { messageOf, UsageError } from '../api/errors.ts';
import { refOf, refText } from '../api/kinds.ts';
import { type Parsed, parseManifests } from './manifest-text.ts';

const LARGEST_FILE_BYTES = 1024 * 1024;
const MOST_MANIFESTS = 100;
const MOST_PROBLEMS = 20;

async function filesAt(path: string): Promise<string[]> {
  if (path === '-' || !(await stat(path)).isDirectory()) return [path];
  const names = (await readdir(path)).filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name));
  return names.sort().map((name) => join(path, name));
}

async function readText(stream: Readable): Promise<string> {
  const bytes = await getStreamAsBuffer(stream, { maxBuffer: LARGEST_FILE_BYTES });
  return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
}

function causeOf(error: unknown): string {
  if (error instanceof MaxBufferError) return 'it is larger than 1 MiB, the limit for one file';
  const isEncoding = (error as NodeJS.ErrnoException).code === 'ERR_ENCODING_INVALID_ENCODED_DATA';
  return isEncoding ? 'it is not UTF-8. Save it as UTF-8' : messageOf(error);
}

function unreadable(path: string, error: unknown): UsageError {
  return new UsageError(`Cannot read ${path}: ${causeOf(error)}.`);
}

function duplicates(manifests: Parsed['manifests']): string[] {
  const seen = new Map<string, string>();
  return manifests.flatMap(({ manifest: { kind, metadata }, place }) => {
    if (!metadata.name) return [];
    const key = refText(refOf({ kind, metadata: { ...metadata, name: metadata.name } }));
    const first = seen.get(key);
    seen.set(key, first ?? place);
    return first ? [`${place}: ${key} is also at ${first}. Give each its own name.`] : [];
  });
}

/** Reads and checks every manifest, and throws all their problems together, before anything is sent. */
export async function readManifests(paths: string[]): Promise<Parsed['manifests']> {
  const manifests: Parsed['manifests'] = [];
  let problems: string[] = [];
  for (const path of paths) {
    const files = await filesAt(path).catch((error: unknown) => Promise.reject(unreadable(path, error)));
    for (const file of files) {
      const name = file === '-' ? '<stdin>' : file;
      const text = await readText(file === '-' ? process.stdin : createReadStream(file)).catch(
        (error: unknown) => Promise.reject(unreadable(name, error)),
      );
      const parsed = parseManifests(text, name);
      manifests.push(...parsed.manifests);
      problems = problems.concat(parsed.problems);
      if (manifests.length > MOST_MANIFESTS)
        throw new UsageError(`One command takes at most ${MOST_MANIFESTS} manifests.`);
    }
  }
  problems = problems.concat(duplicates(manifests));
  if (problems.length > 0) {
    const more = problems.length > MOST_PROBLEMS ? [`… and ${problems.length - MOST_PROBLEMS} more.`] : [];
    throw new UsageError([...problems.slice(0, MOST_PROBLEMS), ...more, 'Nothing was started.'].join('\n'));
  }
  if (manifests.length === 0) throw new UsageError(`There is no manifest in ${paths.join(', ')}.`);
  return manifests;
}
