// Loaded into a worker with --import. It replaces one piece of the built code, which GUARD names.
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) register(import.meta.url);

export async function load(url, context, next) {
  const [loaded, { file, from, to }] = [await next(url, context), JSON.parse(process.env.GUARD)];
  if (!url.endsWith(`/dist/${file}`)) return loaded;
  if (!`${loaded.source}`.includes(from)) throw new Error(`${file} does not have: ${from}`);
  return { ...loaded, source: `${loaded.source}`.replace(from, to) };
}
