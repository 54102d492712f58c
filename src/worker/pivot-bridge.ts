import { resourceOf } from '../activities/objects.ts';
import { APPLICATIONS } from '../activities/pivot/argo.ts';
import type { Services } from '../activities/scope.ts';
import { messageOf } from '../api/errors.ts';
import { type PivotKind, refText } from '../api/kinds.ts';
import { discoverIn } from '../kube/discovery.ts';
import { Informer } from '../kube/informer.ts';
import type { Resource } from '../kube/resources.ts';
import type { StoredObject } from '../rules/objects.ts';
import type { Foreign } from '../rules/pivot/objects.ts';
import { toFollowed, toWatchedMover, type WatchedMover } from '../rules/pivot/watched.ts';
import type { BridgeOptions } from './bridge.ts';
import { wakeIfOurs } from './wakes.ts';

const GATHER_MS = 50;
/** A cluster's machines change in bursts, and its phase is in no hurry. */
const FOLLOW_MS = 500;
const RETRY_MS = 2000;
/** Brings back a keeper that was terminated. One with nothing to do is woken at every twentieth. */
const RESYNC_MS = 30_000;

/** Wakes the keeper of a ClusterMove or a ClusterDef. */
export class PivotBridge {
  private readonly objects: Informer<WatchedMover, StoredObject>;
  private readonly followed = new Map<string, { stop: () => void }>();
  private readonly due = new Map<string, NodeJS.Timeout>();
  private readonly resync: NodeJS.Timeout;
  private isStopped = false;

  constructor(
    private readonly kind: PivotKind,
    private readonly services: Services,
    private readonly options: BridgeOptions,
  ) {
    this.objects = new Informer(services.kube, {
      resource: resourceOf(kind),
      view: (object) => toWatchedMover(kind, object),
      indexes: { name: ({ name }) => name },
    });
    this.objects.subscribe(({ before, after }) => {
      const object = after ?? before;
      if (object && before?.cue !== after?.cue) this.note(object, GATHER_MS);
      if (!before) void this.follow();
    });
    let count = 0;
    this.resync = setInterval(() => {
      const isFull = ++count % 20 === 0;
      for (const object of this.objects.all()) if (isFull || object.isBusy) this.note(object, GATHER_MS);
      void this.follow();
    }, RESYNC_MS).unref();
  }

  stop(): void {
    this.isStopped = true;
    for (const timer of [this.resync, ...this.due.values()]) clearTimeout(timer);
    for (const informer of [this.objects, ...this.followed.values()]) informer.stop();
  }

  wakeAll(): void {
    for (const object of this.objects.all()) this.note(object, GATHER_MS);
  }

  /** Starts the watches that ClusterDefs need, once there is one. Until then a keeper goes by its own timer. */
  private async follow(): Promise<void> {
    const { kube } = this.services;
    if (this.kind !== 'ClusterDef' || this.objects.all().length === 0 || this.followed.size === 3) return;
    const directories = await Promise.allSettled(
      [APPLICATIONS.group, 'cluster.x-k8s.io'].map((group) => discoverIn<Foreign>(kube, group)),
    );
    for (const directory of directories.flatMap((each) => (each.status === 'fulfilled' ? each.value : [])))
      for (const kind of ['Application', 'Cluster', 'Machine']) this.watch(kind, directory(kind));
  }

  private watch(kind: string, resource: Resource<Foreign> | undefined): void {
    if (!resource || this.isStopped || this.followed.has(kind)) return;
    const informer = new Informer(this.services.kube, { resource, view: toFollowed });
    this.followed.set(kind, informer);
    informer.subscribe(({ before, after }) => {
      if (before?.cue === after?.cue) return;
      for (const object of this.objects.by('name', (after ?? before)?.name ?? ''))
        this.note(object, FOLLOW_MS);
    });
  }

  private note(object: WatchedMover, afterMs: number): void {
    const key = refText(object);
    if (this.isStopped || this.due.has(key)) return;
    const wake = (): void => {
      this.due.delete(key);
      const current = this.objects.get(object.name, object.namespace);
      wakeIfOurs(
        this.services,
        current ?? object,
        current?.needsKeeper === true && !this.options.isLocal,
      ).catch((error: unknown) => {
        this.options.log.warn({ object: key, error: messageOf(error) }, 'cannot wake a keeper');
        this.note(object, RETRY_MS);
      });
    };
    this.due.set(key, setTimeout(wake, afterMs).unref());
  }
}
