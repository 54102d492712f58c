export interface KindInfo {
  group: string;
  version: string;
  plural: string;
  shortNames: readonly string[];
}

const NAVARCHOS = { group: 'navarchos.pusher.com', version: 'v1alpha1' } as const;

export const KINDS = {
  NodeRollout: { ...NAVARCHOS, plural: 'noderollouts', shortNames: ['nroll', 'nrolls', 'nr', 'nrs'] },
  NodeReplacement: { ...NAVARCHOS, plural: 'nodereplacements', shortNames: ['nrep', 'nreps', 'nrp', 'nrps'] },
} as const satisfies Record<string, KindInfo>;

export type Kind = keyof typeof KINDS;
export const KIND_NAMES = Object.keys(KINDS) as Kind[];

export interface ObjectRef {
  kind: Kind;
  name: string;
}

export function apiVersionOf(kind: Kind): string {
  return `${KINDS[kind].group}/${KINDS[kind].version}`;
}

/** The kind that a person means by a word: any case, plural or short, with or without its group. */
export function kindCalled(word: string): Kind | undefined {
  return KIND_NAMES.find((kind) => {
    const { group, plural, shortNames } = KINDS[kind];
    return [kind.toLowerCase(), plural, ...shortNames].some((name) =>
      [name, `${name}.${group}`].includes(word.toLowerCase()),
    );
  });
}

export function refOf(object: { kind: Kind; metadata: { name: string } }): ObjectRef {
  return { kind: object.kind, name: object.metadata.name };
}

/** `noderollout/kernel`: how commands and messages name an object. */
export function refText({ kind, name }: ObjectRef): string {
  return `${kind.toLowerCase()}/${name}`;
}
