import type { V1EndpointSlice } from '@kubernetes/client-node';
import type { Stored } from '../../api/kubernetes.ts';
import { LABEL } from '../../api/releases/names.ts';
import { Informer } from '../../kube/informer.ts';
import { ENDPOINT_SLICES } from '../../kube/resources.ts';
import type { LabMember } from '../members.ts';

/** Follows the ready endpoints of one application in one member, apart from any worker. */
export class EndpointWitness {
  /** The fewest that there were since `mark`. */
  fewest = Infinity;
  private readonly slices: Informer<string[], Stored<V1EndpointSlice>>;

  constructor({ cluster }: LabMember, namespace: string, application: string) {
    this.slices = new Informer(cluster.kube, {
      resource: ENDPOINT_SLICES,
      selection: { namespace, labelSelector: `${LABEL.app}=${application}` },
      view: ({ endpoints }) =>
        (endpoints ?? [])
          .filter(({ conditions }) => conditions?.ready)
          .map(({ targetRef }) => targetRef?.name ?? ''),
    });
    this.slices.subscribe(() => (this.fewest = Math.min(this.fewest, this.pods().length)));
  }

  pods(): string[] {
    return this.slices.all().flat();
  }

  /** Of a Release whose Deployment has its name. */
  of(release: string): number {
    return this.pods().filter((pod) => pod.startsWith(`${release}-`)).length;
  }

  mark(): void {
    this.fewest = this.pods().length;
  }

  stop(): void {
    this.slices.stop();
  }
}
