import { sum } from '../../rules/numbers.ts';
import { isServing } from '../fleet.ts';
import type { LabMember } from '../members.ts';

/** Follows the Ready pods of one app over several members, apart from any worker. */
export class SpreadWitness {
  /** The fewest that there were in all, since `mark`. */
  fewest = Infinity;
  private readonly stops: (() => void)[];

  constructor(
    private readonly members: LabMember[],
    private readonly namespace: string,
    private readonly app: string,
  ) {
    this.stops = members.map(({ kubelets }) =>
      kubelets.pods.subscribe(() => (this.fewest = Math.min(this.fewest, this.total()))),
    );
  }

  /** By member, in their order. */
  counts(): number[] {
    return this.members.map(
      ({ kubelets }) =>
        kubelets.pods
          .all()
          .filter(
            (pod) =>
              pod.metadata.namespace === this.namespace &&
              pod.metadata.labels?.app === this.app &&
              isServing(pod),
          ).length,
    );
  }

  mark(): void {
    this.fewest = this.total();
  }

  stop(): void {
    for (const stop of this.stops) stop();
  }

  private total(): number {
    return sum(this.counts());
  }
}
