import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments } from 'yaml';
import { messageOf } from '../api/errors.ts';
import { checkManifest, isMapping, type Manifest, problemText } from '../api/manifest.ts';
import { plain } from '../rules/text.ts';

export interface Parsed {
  /** `place` is `file:line:column`. */
  manifests: { manifest: Manifest; place: string }[];
  problems: string[];
}

/** Aliases may expand to this many nodes, which stops a document that expands exponentially. */
const MOST_ALIASES = 10_000;

/** Where a field is written or, if it is missing, the nearest field around it. */
function offsetOf(document: Document, path: PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const key of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node)
      ? node.items.find((item) => isScalar(item.key) && String(item.key.value) === key)
      : undefined;
    const marker: unknown = isSeq(node) ? node.items[Number(key)] : pair?.key;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair ? pair.value : marker;
  }
  return offset;
}

/** The objects in one document, each with its path: a `List` holds several. */
function objectsIn(value: unknown): [PropertyKey[], unknown][] {
  const isList = isMapping(value) && /List$/.test(String(value.kind)) && Array.isArray(value.items);
  if (isList) return (value.items as unknown[]).map((item, index) => [['items', index], item]);
  return value === null ? [] : [[[], value]];
}

/** YAML or JSON, with any number of documents. */
export function parseManifests(text: string, file: string): Parsed {
  const lineCounter = new LineCounter();
  const parsed: Parsed = { manifests: [], problems: [] };
  const placeAt = (offset: number): string => {
    const { line, col } = lineCounter.linePos(offset);
    return `${file}:${line}:${col}`;
  };
  const complain = (offset: number, message: string): void =>
    void parsed.problems.push(plain(`${placeAt(offset)}: ${message}`));

  for (const document of parseAllDocuments(text, {
    lineCounter,
    merge: true,
    prettyErrors: false,
    logLevel: 'error',
  })) {
    // Later errors tend to follow from the first.
    const [error] = [
      ...document.errors,
      ...document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED'),
    ];
    if (error) {
      complain(error.pos[0], `this is not valid YAML or JSON: ${error.message}.`);
      continue;
    }
    try {
      for (const [root, object] of objectsIn(document.toJS({ maxAliasCount: MOST_ALIASES }))) {
        const checked = checkManifest(object);
        if (!checked.problems)
          parsed.manifests.push({ manifest: checked.value, place: placeAt(offsetOf(document, root)) });
        for (const problem of checked.problems?.slice(0, 100) ?? []) {
          complain(offsetOf(document, [...root, ...problem.path]), problemText(problem));
        }
      }
    } catch (failure) {
      complain(
        offsetOf(document, []),
        `its aliases cannot be expanded: ${messageOf(failure).split('\n')[0]}.`,
      );
    }
  }
  return parsed;
}
