import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  visit,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import { messageOf } from '../api/errors.ts';
import { checkManifest, type Manifest } from '../api/manifest.ts';
import { isMapping } from '../api/mapping.ts';
import { problemText } from '../api/problems.ts';
import { plain, shorten } from '../rules/text.ts';

export interface Parsed {
  /** `place` is `file:line:column`. */
  manifests: { manifest: Manifest; place: string }[];
  problems: string[];
}

// Parsing takes time by the token, not by the byte. A list of 10,000 node names has 100,000.
const MOST_TOKENS = 150_000;
const MOST_DEPTH = 64;
/** What the aliases of one file may expand to: each value counts as its length plus `VALUE_SIZE`. */
const LARGEST_EXPANSION = 2_000_000;
const VALUE_SIZE = 20;

const TOO_DEEP = `this is nested more than ${MOST_DEPTH} levels deep, which no manifest needs.`;

/** What keeps the rest of a file from being read. */
class Unreadable extends Error {
  constructor(
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

function unreadableAt(node: Node, message: string): Unreadable {
  return new Unreadable(node.range?.[0] ?? 0, message);
}

function* boundedTokens(text: string, lineCounter: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lineCounter.addNewLine);
  lineCounter.addNewLine(0);
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    if (++count > MOST_TOKENS) {
      throw new Unreadable(
        parser.offset,
        'the file has too many entries. Split it, or select nodes by label.',
      );
    }
    if (parser.stack.length > MOST_DEPTH) throw new Unreadable(parser.offset, TOO_DEEP);
    yield* parser.next(lexeme);
  }
  yield* parser.end();
}

/** The library's own check for repeated keys takes quadratic time. */
function checkKeys(map: YAMLMap): void {
  const seen = new Set<unknown>();
  for (const { key } of map.items) {
    if (!isScalar(key) || key.value === '<<') continue;
    // A schema drops this key in silence, and `matchLabels` without its key selects every node.
    if (key.value === '__proto__') throw unreadableAt(key, '"__proto__" cannot be a key.');
    if (seen.has(key.value))
      throw unreadableAt(key, `${JSON.stringify(key.value)} is given twice. Keep one.`);
    seen.add(key.value);
  }
}

/**
 * Checks keys, and puts each anchor's value in the place of its aliases. The library's own limit on
 * aliases ignores their size, and misses those of an empty list.
 */
function expand(document: Document, expansion: { size: number }): void {
  const anchors = new Map<string, Node>();
  const seen = new Set<Node>();
  visit(document, {
    Node(_key, node, path) {
      if (isAlias(node)) {
        const value = anchors.get(node.source);
        if (!value)
          throw unreadableAt(node, `the alias *${node.source} has no anchor &${node.source} before it.`);
        if (path.includes(value))
          throw unreadableAt(node, `the alias *${node.source} is inside its own anchor.`);
        return value;
      }
      if (seen.has(node)) {
        expansion.size += VALUE_SIZE + (isScalar(node) ? (node.source?.length ?? 0) : 0);
        if (expansion.size > LARGEST_EXPANSION)
          throw unreadableAt(node, 'aliases repeat this value too often.');
        // The path has a mapping and a pair for each level.
        if (path.length > 2 * MOST_DEPTH) throw unreadableAt(node, TOO_DEEP);
        return undefined;
      }
      seen.add(node);
      if (node.anchor) anchors.set(node.anchor, node);
      if (isMap(node)) checkKeys(node);
      return undefined;
    },
  });
}

function syntaxProblem({ code, message, pos }: YAMLError, text: string): string {
  if (code === 'NON_STRING_KEY') return 'a key must be text. If this is a {{ template }}, render it first.';
  const hint = text.slice(...pos).includes('\u00A0') ? ' Replace the no-break space with a plain one.' : '';
  return `this is not valid YAML or JSON: ${message}.${hint}`;
}

/** Where a field is written or, if it is missing, the nearest field around it. */
function offsetOf(document: Document, path: PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const key of path) {
    const pair = isMap(node)
      ? node.items.find((item) => isScalar(item.key) && item.key.value === key)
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
  const { kind, items } = isMapping(value) ? value : {};
  const isList = typeof kind === 'string' && kind.endsWith('List') && Array.isArray(items);
  if (isList) return items.map((item, index) => [['items', index], item]);
  return value === null ? [] : [[[], value]];
}

/** YAML or JSON, with any number of documents. */
export function parseManifests(text: string, file: string): Parsed {
  const lineCounter = new LineCounter();
  const parsed: Parsed = { manifests: [], problems: [] };
  const expansion = { size: 0 };
  const placeAt = (offset: number): string => {
    const { line, col } = lineCounter.linePos(offset);
    return `${file}:${line}:${col}`;
  };
  const complain = (offset: number, message: string): void =>
    void parsed.problems.push(plain(`${placeAt(offset)}: ${shorten(message, 1000)}`));

  const read = (document: Document): void => {
    // Later errors tend to follow from the first.
    const error = document.errors[0] ?? document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
    if (error) return complain(error.pos[0], syntaxProblem(error, text));
    expand(document, expansion);
    for (const [root, object] of objectsIn(document.toJS())) {
      const checked = checkManifest(object);
      if (!checked.problems)
        parsed.manifests.push({ manifest: checked.value, place: placeAt(offsetOf(document, root)) });
      for (const problem of checked.problems?.slice(0, 100) ?? []) {
        complain(offsetOf(document, [...root, ...problem.path]), problemText(problem));
      }
    }
  };

  const composer = new Composer({ merge: true, stringKeys: true, uniqueKeys: false, logLevel: 'error' });
  let start = 0;
  // A file of junk makes an error of every token, and their stack traces would take most of the time.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    for (const document of composer.compose(boundedTokens(text, lineCounter))) {
      start = offsetOf(document, []);
      read(document);
    }
  } catch (failure) {
    if (failure instanceof Unreadable) complain(failure.offset, failure.message);
    else complain(start, `this cannot be read: ${messageOf(failure)}.`);
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
  return parsed;
}
