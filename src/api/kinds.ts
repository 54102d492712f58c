export interface KindInfo {
  group: string;
  version: string;
  plural: string;
  shortNames: readonly string[];
  namespaced: boolean;
}

const NAVARCHOS = { group: 'navarchos.pusher.com', version: 'v1alpha1', namespaced: false } as const;

export const KINDS = {
  NodeRollout: { ...NAVARCHOS, plural: 'noderollouts', shortNames: ['nroll', 'nrolls', 'nr', 'nrs'] },
  NodeReplacement: { ...NAVARCHOS, plural: 'nodereplacements', shortNames: ['nrep', 'nreps', 'nrp', 'nrps'] },
  RolloutBlock: {
    group: 'shipper.booking.com',
    version: 'v1alpha1',
    plural: 'rolloutblocks',
    shortNames: ['rb'],
    namespaced: true,
  },
} as const satisfies Record<string, KindInfo>;

export type Kind = keyof typeof KINDS;
export const KIND_NAMES = Object.keys(KINDS) as Kind[];

export interface ObjectRef {
  kind: Kind;
  namespace?: string;
  name: string;
}

export function crdName(kind: Kind): string {
  return `${KINDS[kind].plural}.${KINDS[kind].group}`;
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

export function refOf({
  kind,
  metadata,
}: {
  kind: Kind;
  metadata: { name: string; namespace?: string };
}): ObjectRef {
  return {
    kind,
    ...(KINDS[kind].namespaced && { namespace: metadata.namespace ?? 'default' }),
    name: metadata.name,
  };
}

/** `noderollout/kernel`, `rolloutblock/team/freeze`: how commands and messages name an object. */
export function refText({ kind, namespace, name }: ObjectRef): string {
  return [kind.toLowerCase(), namespace, name].filter(Boolean).join('/');
}
