import { apply, generate } from 'json-merge-patch';

/** A copy of `object` with a merge patch applied. */
export function patched<T extends object>(object: T, patch: object): T {
  return apply(JSON.parse(JSON.stringify(object)) as T, patch) as T;
}

/** The merge patch from one state to another, conditional on the version that was read. Undefined if they are equal. */
export function mergePatch(resourceVersion: string, before: object, after: object): object | undefined {
  // Through JSON, so that an undefined field counts as absent.
  const [from, to] = [JSON.stringify(before), JSON.stringify(after)];
  if (from === to) return undefined;
  const patch = generate(JSON.parse(from) as object, JSON.parse(to) as object) as
    { metadata?: object } | undefined;
  return patch && { ...patch, metadata: { ...patch.metadata, resourceVersion } };
}
