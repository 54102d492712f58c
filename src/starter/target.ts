import { UsageError } from '../api/errors.ts';
import { objectName, suggest } from '../api/fields.ts';
import { type Kind, KIND_NAMES, kindCalled, type ObjectRef } from '../api/kinds.ts';

/** `KIND` or `KIND/NAME`. */
export function parseFilter(text: string): { kind: Kind; name?: string } {
  const [word = '', ...rest] = text.split('/');
  const kind = kindCalled(word);
  if (!kind)
    throw new UsageError(
      `"${word}" is not a kind. ${suggest(
        word,
        KIND_NAMES.map((name) => name.toLowerCase()),
      )}`,
    );
  if (rest.length === 0) return { kind };
  const name = rest.join('/');
  if (!objectName.safeParse(name).success) throw new UsageError(`"${name}" is not a valid name.`);
  return { kind, name };
}

export function parseTarget(text: string): ObjectRef {
  if (!text.includes('/'))
    throw new UsageError(
      `Name the object as KIND/NAME, such as noderollout/${kindCalled(text) ? 'NAME' : text}.`,
    );
  const { kind, name = '' } = parseFilter(text);
  return { kind, name };
}
