import { inService, toNode } from '../rules/nodes/node.ts';
import type { Lab } from './lab.ts';
import { isServing, podsOf } from './fleet.ts';

/** Follows the cluster through the lab's own watches, apart from any worker, and keeps the worst it saw. */
export class Witness {
  /** Node names, in the order in which they were cordoned. */
  readonly cordoned: string[] = [];
  /** The most nodes that were in progress at once, going by their marks. */
  mostInProgress = 0;
  /** The fewest nodes that were Ready and not cordoned at once. */
  fewestInService: number;
  /** How many scheduled pods were told to stop. */
  moves = 0;
  /** By app: the fewest pods that were serving at once. */
  readonly fewestServing = new Map<string, number>();
  private readonly subscriptions: (() => void)[];

  constructor(lab: Lab, apps: string[] = []) {
    const { nodes, pods } = lab.kubelets;
    const count = (app: string): void => {
      const serving = podsOf(lab, app).filter(isServing).length;
      this.fewestServing.set(app, Math.min(serving, this.fewestServing.get(app) ?? serving));
    };
    apps.forEach(count);
    const inProgress = new Set<string>();
    const serving = new Set(
      nodes
        .all()
        .map(toNode)
        .filter(inService)
        .map(({ name }) => name),
    );
    this.fewestInService = serving.size;
    this.subscriptions = [
      nodes.subscribe(({ before, after }) => {
        if (after?.spec?.unschedulable && !before?.spec?.unschedulable)
          this.cordoned.push(after.metadata.name);
        if (before) inProgress.delete(before.metadata.name);
        if (after && Object.values(toNode(after).marks).some(({ draining }) => draining))
          inProgress.add(after.metadata.name);
        this.mostInProgress = Math.max(this.mostInProgress, inProgress.size);
        if (before) serving.delete(before.metadata.name);
        if (after && inService(toNode(after))) serving.add(after.metadata.name);
        this.fewestInService = Math.min(this.fewestInService, serving.size);
      }),
      pods.subscribe(({ before, after }) => {
        const wasLive = before?.spec?.nodeName && !before.metadata.deletionTimestamp;
        if (wasLive && (!after || after.metadata.deletionTimestamp)) this.moves++;
        const app = before?.metadata.labels?.app;
        if (app && apps.includes(app) && isServing(before)) count(app);
      }),
    ];
  }

  stop(): void {
    for (const unsubscribe of this.subscriptions) unsubscribe();
  }
}
