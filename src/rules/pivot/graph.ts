// How objects hang together: by owner references, by the soft owners that only a move knows, and by name.
import { isMapping } from '../../api/mapping.ts';
import { CAPI, KIND } from '../../api/pivot/names.ts';
import { type Kinds, type MoveLabel, moveLabelIn } from './kinds.ts';
import { type Address, byKey, dig, type Foreign, groupOf, keyOf, kindOf, textAt } from '../foreign.ts';

const CLUSTER_SECRET = /^(.+?)-(kubeconfig|ca|etcd|sa|proxy|apiserver-etcd-client)$/;

/** References that give no kind, by their path from any mapping in a spec. */
const KINDLESS = {
  credentialsName: KIND.secret,
  dataSecretName: KIND.secret,
  preprovisioningNetworkDataName: KIND.secret,
  userData: KIND.secret,
  metaData: KIND.secret,
  networkData: KIND.secret,
  secret: KIND.secret,
  dataTemplate: KIND.dataTemplate,
};

/** These point at what uses the object, which is a soft owner and no dependency. */
const BACK_REFERENCES = ['consumerRef', 'claim'];

export class Graph {
  readonly byUID: Map<string, Foreign>;
  private readonly byAddress: Map<string, Foreign>;
  private readonly owners = new Map<Foreign, Foreign[]>();
  private readonly dependants = new Map<Foreign, Foreign[]>();

  constructor(
    readonly kinds: Kinds,
    readonly objects: Foreign[],
  ) {
    this.byUID = new Map(objects.map((object) => [object.metadata.uid, object]));
    this.byAddress = byKey(objects);
    for (const object of objects) this.dependants.set(object, []);
    for (const object of objects) {
      const hard = (object.metadata.ownerReferences ?? []).map(({ uid }) => this.byUID.get(uid));
      const owners = [...new Set([...hard, ...this.softOwnersOf(object)])].filter(
        (each) => each !== undefined,
      );
      this.owners.set(object, owners);
      for (const owner of owners) this.dependants.get(owner)?.push(object);
    }
  }

  find(address: Address): Foreign | undefined {
    const isGlobal = this.kinds[address.kind]?.namespaced === false;
    return this.byAddress.get(keyOf(isGlobal ? { ...address, namespace: undefined } : address));
  }

  /** Hard ones first. */
  ownersOf(object: Foreign): Foreign[] {
    return this.owners.get(object) ?? [];
  }

  dependantsOf(object: Foreign): Foreign[] {
    return this.dependants.get(object) ?? [];
  }

  labelOf(object: Foreign): MoveLabel | undefined {
    const labels = [moveLabelIn(object.metadata.labels), this.kinds[kindOf(object)]?.label];
    return labels.includes('hierarchy') ? 'hierarchy' : labels.find(Boolean);
  }

  /** For a host: the reference to the machine that uses it. */
  consumerRefOf(object: Foreign): unknown {
    const kind = kindOf(object);
    if (kind === KIND.byoHost) return dig(object, 'status.machineRef');
    return kind === KIND.host ? dig(object, 'spec.consumerRef') : undefined;
  }

  /** `reference` is a name, or a mapping with one. Without `kind`, it must give its own. */
  resolve(from: Foreign, reference: unknown, kind?: string): Foreign | undefined {
    const name = typeof reference === 'string' ? reference : textAt(reference, 'name');
    if (!name) return undefined;
    const namespace = textAt(reference, 'namespace') ?? from.metadata.namespace;
    return (kind ? [kind] : this.kindsNamedBy(reference))
      .map((each) => this.find({ kind: each, namespace, name }))
      .find(Boolean);
  }

  /** What the object's spec names. */
  referencesOf(object: Foreign): Foreign[] {
    const visit = (value: unknown): (Foreign | undefined)[] => {
      if (Array.isArray(value)) return value.flatMap(visit);
      if (!isMapping(value)) return [];
      return [
        this.resolve(object, value),
        ...Object.entries(KINDLESS).map(([key, kind]) => this.resolve(object, value[key], kind)),
        ...Object.entries(value).flatMap(([key, part]) => (BACK_REFERENCES.includes(key) ? [] : visit(part))),
      ];
    };
    return visit(object.spec).filter((each) => each !== undefined);
  }

  private kindsNamedBy(reference: unknown): string[] {
    const kind = textAt(reference, 'kind');
    if (!kind) return [];
    const group = textAt(reference, 'apiGroup') ?? groupOf(textAt(reference, 'apiVersion') ?? '');
    if (group) return [`${kind}.${group}`];
    return kind in this.kinds
      ? [kind]
      : Object.keys(this.kinds).filter((each) => each.startsWith(`${kind}.`));
  }

  private softOwnersOf(object: Foreign): (Foreign | undefined)[] {
    const { name, labels, ownerReferences = [] } = object.metadata;
    const kind = kindOf(object);
    const cluster = (clusterName: unknown): Foreign | undefined =>
      this.resolve(object, clusterName, KIND.cluster);
    if (kind === KIND.cluster) return [this.resolve(object, classRefOf(object), KIND.clusterClass)];
    const isOwnerless = ownerReferences.length === 0;
    const consumer = this.consumerRefOf(object);
    // Nothing else says whose a spare host or a labelled object is, where clusters share a namespace.
    const isAssignable = isOwnerless && !consumer && (this.labelOf(object) ?? this.kinds[kind]?.role);
    return [
      this.resolve(object, consumer),
      isAssignable ? cluster(labels?.[CAPI.clusterName]) : undefined,
      kind === KIND.secret && isOwnerless ? cluster(CLUSTER_SECRET.exec(name)?.[1]) : undefined,
      kind === KIND.resourceSetBinding || kind === KIND.ipPool
        ? cluster(dig(object, 'spec.clusterName'))
        : undefined,
      kind === KIND.ipClaim || kind === KIND.ipAddress
        ? this.resolve(object, dig(object, 'spec.pool'), KIND.ipPool)
        : undefined,
    ];
  }
}

/** In v1beta2 and in v1beta1. */
export function classRefOf(cluster: Foreign): { name?: string; namespace?: string } {
  const topology = dig(cluster, 'spec.topology');
  return {
    name: textAt(topology, 'classRef.name') ?? textAt(topology, 'class'),
    namespace: textAt(topology, 'classRef.namespace') ?? textAt(topology, 'classNamespace'),
  };
}
