import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import type { KubeObject } from '../api/kubernetes.ts';
import { backoffMs } from '../rules/numbers.ts';
import type { KubeClient, Selection } from './client.ts';
import { ApiError, ConnectionError, hasStatus } from './errors.ts';
import { type Resource, resourceText } from './resources.ts';

/** The server ends each watch after this long, so one that outlives it by `SILENCE_MS` is dead. */
const WATCH_SECONDS = 20;
const SILENCE_MS = 5_000;
const LONGEST_BACKOFF_MS = 2_000;

export interface InformerOptions<Raw, T> {
  resource: Resource<Raw>;
  selection?: Selection;
  /** What is kept of each object. */
  view: (raw: Raw) => T;
  indexes?: Record<string, (item: T) => string | undefined>;
}

type WatchEvent<Raw> =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: Raw }
  | { type: 'ERROR'; object: { code: number } };

export interface Change<T> {
  before?: T;
  after?: T;
}

function keyOf({ namespace, name }: { namespace?: string; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** A cache of one resource, kept current by a watch. It starts on first use and never gives up. */
export class Informer<T, Raw extends KubeObject = KubeObject> {
  private readonly items = new Map<string, T>();
  private readonly indexed = new Map<string, Set<T>>();
  private readonly events = new EventEmitter().setMaxListeners(0);
  private readonly stopped = new AbortController();
  private state: 'idle' | 'starting' | 'current' | Error = 'idle';
  private resourceVersion?: string;

  constructor(
    private readonly kube: KubeClient,
    private readonly options: InformerOptions<Raw, T>,
  ) {}

  /** Resolves when the cache can be believed; while the watch is broken, rejects with the cause. */
  async current(signal?: AbortSignal): Promise<this> {
    this.start();
    if (this.state === 'starting') await once(this.events, 'state', { signal });
    if (this.state instanceof Error) throw this.state;
    return this;
  }

  get isCurrent(): boolean {
    return this.state === 'current' && !this.stopped.signal.aborted;
  }

  get size(): number {
    return this.items.size;
  }

  get(name: string, namespace?: string): T | undefined {
    return this.items.get(keyOf({ namespace, name }));
  }

  all(): T[] {
    return [...this.items.values()];
  }

  by(index: string, value: string): T[] {
    return [...(this.indexed.get(`${index}=${value}`) ?? [])];
  }

  /** `listener` also gets an empty change whenever the watch breaks or recovers. Returns its undoing. */
  subscribe(listener: (change: Change<T>) => void): () => void {
    this.start();
    this.events.on('change', listener);
    return () => this.events.off('change', listener);
  }

  stop(): void {
    this.stopped.abort();
  }

  private start(): void {
    if (this.state !== 'idle') return;
    this.state = 'starting';
    void this.run();
  }

  private async run(): Promise<void> {
    const { signal } = this.stopped;
    for (let failures = 0; !signal.aborted;) {
      try {
        this.resourceVersion ??= await this.relist();
        await this.follow();
        failures = 0;
      } catch (error) {
        if (hasStatus(error, 410, 504)) this.resourceVersion = undefined;
        const isRoutine = hasStatus(error, 410) && failures === 0;
        this.setState(isRoutine ? 'starting' : (error as Error));
        const backoff = backoffMs(failures++, 50, LONGEST_BACKOFF_MS);
        await delay(backoff, undefined, { signal }).catch(() => undefined);
      }
    }
  }

  private async relist(): Promise<string> {
    const { resource, selection, view } = this.options;
    const listed = new Map<string, T>();
    let resourceVersion = '';
    for await (const page of this.kube.until(this.stopped.signal).pages(resource, selection)) {
      for (const raw of page.items) listed.set(keyOf(raw.metadata), view(raw));
      resourceVersion = page.metadata.resourceVersion;
    }
    for (const key of this.items.keys()) if (!listed.has(key)) this.store(key, undefined);
    for (const [key, item] of listed) this.store(key, item);
    return resourceVersion;
  }

  private async follow(): Promise<void> {
    const { resource, selection } = this.options;
    const limit = new AbortController();
    const abort = (): void => limit.abort(new Error('the watch went silent'));
    const timer = setTimeout(abort, WATCH_SECONDS * 1000 + SILENCE_MS);
    this.stopped.signal.addEventListener('abort', abort);
    try {
      this.stopped.signal.throwIfAborted();
      const { resourceVersion } = this;
      const query = {
        ...selection,
        resourceVersion,
        allowWatchBookmarks: 'true',
        timeoutSeconds: `${WATCH_SECONDS}`,
      };
      const input = await this.kube.watch(resource, query, limit.signal);
      this.setState('current');
      for await (const line of createInterface({ input })) this.apply(JSON.parse(line) as WatchEvent<Raw>);
    } catch (error) {
      if (error instanceof ApiError || error instanceof ConnectionError) throw error;
      throw new ConnectionError(this.kube.connection.server, error);
    } finally {
      clearTimeout(timer);
      this.stopped.signal.removeEventListener('abort', abort);
    }
  }

  private apply(event: WatchEvent<Raw>): void {
    if (event.type === 'ERROR') {
      const action = { verb: 'watch', resource: resourceText(this.options.resource) };
      throw new ApiError(action, event.object.code, JSON.stringify(event.object));
    }
    const { metadata } = event.object;
    this.resourceVersion = metadata.resourceVersion;
    if (event.type === 'BOOKMARK') return;
    this.store(keyOf(metadata), event.type === 'DELETED' ? undefined : this.options.view(event.object));
  }

  private store(key: string, after: T | undefined): void {
    const before = this.items.get(key);
    if (before !== undefined) {
      for (const entry of this.indexEntries(before)) {
        const bucket = this.indexed.get(entry);
        bucket?.delete(before);
        if (bucket?.size === 0) this.indexed.delete(entry);
      }
    }
    if (after === undefined) {
      this.items.delete(key);
    } else {
      this.items.set(key, after);
      for (const entry of this.indexEntries(after)) {
        this.indexed.set(entry, (this.indexed.get(entry) ?? new Set<T>()).add(after));
      }
    }
    this.events.emit('change', { before, after });
  }

  private indexEntries(item: T): string[] {
    return Object.entries(this.options.indexes ?? {}).flatMap(([index, valueOf]) => {
      const value = valueOf(item);
      return value === undefined ? [] : [`${index}=${value}`];
    });
  }

  private setState(state: 'starting' | 'current' | Error): void {
    if (state === this.state) return;
    this.state = state;
    if (state === 'starting') return;
    this.events.emit('state');
    this.events.emit('change', {});
  }
}
