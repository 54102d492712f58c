import type { z } from 'zod';
import { blockSchema } from './blocks.ts';
import { suggest } from './fields.ts';
import { apiVersionOf, KIND_NAMES, KINDS, type Kind } from './kinds.ts';
import { type NodeReplacement, replacementSchema } from './nodes/replacement.ts';
import { type NodeRollout, rolloutSchema } from './nodes/rollout.ts';

const SCHEMAS = {
  NodeRollout: rolloutSchema,
  NodeReplacement: replacementSchema,
  RolloutBlock: blockSchema,
} satisfies Record<Kind, z.ZodType>;

export type Manifest<K extends Kind = Kind> = z.infer<(typeof SCHEMAS)[K]>;
/** An object that a workflow drives to an end. */
export type ManagedObject = NodeRollout | NodeReplacement;

/** A manifest travels in every run's first event, where Temporal warns at 512 KiB. */
export const LARGEST_MANIFEST_BYTES = 256 * 1024;

export interface Problem {
  path: PropertyKey[];
  message: string;
}

export type Checked<T> = { value: T; problems?: undefined } | { problems: Problem[] };

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

const TYPE_WORDS: Record<string, string> = {
  object: 'a mapping',
  record: 'a mapping',
  array: 'a list',
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
};

function wrongType(expected: string, input: unknown): string {
  const wanted = TYPE_WORDS[expected] ?? expected;
  if (input === undefined) return `is missing. Add it, as ${wanted}`;
  if (input === null) return `is empty. Give it ${wanted}, or check the indentation of the lines below it`;
  if (expected === 'string' && (typeof input === 'number' || typeof input === 'boolean')) {
    return `must be text, but without quotes this value is read as a ${typeof input}. Put it in quotes`;
  }
  if (typeof input === 'string' && expected !== 'array' && /^(true|false|-?\d+)$/.test(input)) {
    return `must be ${wanted}, not text. Remove the quotes`;
  }
  return `must be ${wanted}${expected === 'array' ? '. Start each entry with "- "' : ''}`;
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'invalid_type') return wrongType(issue.expected, issue.input);
  if (issue.code === 'invalid_key') return issue.issues[0]?.message;
  if (issue.code !== 'invalid_value') return undefined;
  const given = JSON.stringify(issue.input)?.slice(0, 80);
  const advice = suggest(typeof issue.input === 'string' ? issue.input : '', issue.values.map(String));
  return `${given === undefined ? 'is missing' : `cannot be ${given}`}. ${advice}`;
}

export function check<T>(schema: z.ZodType<T>, input: unknown): Checked<T> {
  const result = schema.safeParse(input, { error: explain });
  if (result.success) return { value: result.data };
  const problems = result.error.issues.flatMap((issue): Problem[] => {
    if (issue.code !== 'unrecognized_keys') return [{ path: issue.path, message: issue.message }];
    const lines = issue.message.split('\n');
    return issue.keys.map((key, index) => ({ path: [...issue.path, key], message: lines[index] ?? '' }));
  });
  return { problems };
}

function identify({ apiVersion, kind }: Record<string, unknown>): Checked<Kind> {
  const refuse = (field: string, message: string): Checked<Kind> => ({
    problems: [{ path: [field], message }],
  });
  if (typeof kind !== 'string') return refuse('kind', `is missing. ${suggest('', KIND_NAMES)}`);
  const known = KIND_NAMES.find((name) => name === kind);
  if (known) {
    return apiVersion === apiVersionOf(known)
      ? { value: known }
      : refuse('apiVersion', `must be ${apiVersionOf(known)} for a ${known}`);
  }
  const isOurGroup = KIND_NAMES.some(
    (name) => typeof apiVersion === 'string' && apiVersion.startsWith(`${KINDS[name].group}/`),
  );
  const advice = isOurGroup ? suggest(kind, KIND_NAMES) : 'Apply it with kubectl.';
  return refuse('kind', `${JSON.stringify(kind.slice(0, 80))} is not a kind that Theseus handles. ${advice}`);
}

/** Validates a manifest of any of our kinds, and drops what the API server adds to a stored one. */
export function checkManifest(input: unknown): Checked<Manifest> {
  if (!isMapping(input)) {
    return {
      problems: [{ path: [], message: 'must be one object with apiVersion, kind, metadata and spec' }],
    };
  }
  const kind = identify(input);
  if (kind.problems) return kind;
  const desired = { ...input };
  delete desired.status;
  const json = JSON.stringify(desired);
  if (json.length > LARGEST_MANIFEST_BYTES) {
    const message = `is larger than ${LARGEST_MANIFEST_BYTES / 1024} KiB as JSON. Select nodes by label`;
    return { problems: [{ path: [], message }] };
  }
  const checked = check<Manifest>(SCHEMAS[kind.value], desired);
  // zod drops this key from a map without a word, which would leave a selector that matches every node.
  if (checked.problems ?? !/[{,]"__proto__":/.test(json)) return checked;
  return { problems: [{ path: [], message: 'has the key "__proto__", which is not allowed' }] };
}

/** `spec.nodeSelectors[0].matchLabels["kubernetes.io/role"] must be text…` */
export function problemText({ path, message }: Problem): string {
  const segments = path.map((key) => {
    if (typeof key === 'number') return `[${key}]`;
    const name = String(key).slice(0, 320);
    return /^\w+$/.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`;
  });
  const field = segments.join('').replace(/^\./, '') || 'the manifest';
  return `${field} ${message}${/[.?]$/.test(message) ? '' : '.'}`;
}

export function problemsText(problems: Problem[]): string {
  const more = problems.length > 10 ? [`There are ${problems.length - 10} more problems.`] : [];
  return [...problems.slice(0, 10).map(problemText), ...more].join(' ');
}
