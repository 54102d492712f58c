import { refText } from '../../api/kinds.ts';
import type { Looked } from '../../api/messages.ts';
import type { Strategy } from '../../api/nodes/strategy.ts';
import type { Wait, WaitReason } from '../../api/status.ts';
import type { Budget } from '../../rules/nodes/budget.ts';
import { KNOCK_INTERVAL_MS, type Pass, type PassInput, planPass } from '../../rules/nodes/eviction-pass.ts';
import { readyCount, type Workload } from '../../rules/nodes/health.ts';
import { type Inventory, noteOf, type PodNote } from '../../rules/nodes/inventory.ts';
import { type Node, sameNode } from '../../rules/nodes/node.ts';
import type { Pod } from '../../rules/nodes/pod.ts';
import { returningFate } from '../../rules/nodes/pod-fate.ts';
import { surgeFor } from '../../rules/nodes/surge.ts';
import type { Scope } from '../scope.ts';
import { source, waitUntil } from '../waiting.ts';
import { Evictor, pruneTurns } from './evictor.ts';
import { lostItsPlace } from './gate-store.ts';
import { readNode } from './node-edits.ts';
import type { NodeTask } from './steps.ts';
import { surgeDeployment } from './surge.ts';
import { countWorkloads, judge, type Judged, listPodsOn } from './survey.ts';

export interface DrainTask extends NodeTask {
  strategy: Strategy;
  inventory: Inventory;
  routineAfterMs?: number;
}

/** With these, the pod is on its way out, and is not listed among the failed ones. */
const ROUTINE: WaitReason[] = ['PodTerminating', 'Pacing', 'JobRunning', 'DoNotDisrupt'];

/** One attempt at emptying a cordoned node. It starts from what is there, so it can be run again. */
class Drain {
  private readonly notes: Map<string, PodNote>;
  private readonly workloads: Map<string, Workload>;
  /** By UID: the pods that came after the cordon, and how many returns led up to each. */
  private readonly arrivals = new Map<string, { owner: string; returns: number }>();
  private readonly surgedAt = new Map<string, number>();
  private readonly evictor: Evictor;
  private readonly judgePods: ReturnType<typeof judge>;

  constructor(
    private readonly scope: Scope,
    private readonly task: DrainTask,
  ) {
    this.notes = new Map(task.inventory.pods.map((note) => [note.uid, note]));
    this.workloads = new Map(task.inventory.workloads.map((workload) => [workload.key, workload]));
    this.evictor = new Evictor(scope, (pod) => this.mayEvict(pod));
    this.judgePods = judge(scope.kube, task.strategy);
  }

  async run(): Promise<Looked<Inventory>> {
    const { nodes, pods, budgets } = this.scope.watches;
    const { node, strategy, routineAfterMs } = this.task;
    const isPaced = (pod: Pod): boolean => strategy.pace && this.workloads.has(pod.workload ?? '');
    try {
      return await waitUntil(this.scope, {
        sources: [
          source(pods, (pod) => pod.nodeName === node.name || isPaced(pod)),
          source(nodes, ({ uid }) => uid === node.uid),
          source(budgets, () => true),
        ],
        look: (wake) => this.look(wake),
        // A Machine has no list of pods to keep up.
        ...(strategy.isDoomed
          ? { routineAfterMs: 10_000 }
          : { routineAfterMs, detail: () => this.inventory() }),
      });
    } catch (error) {
      // The workflow may uncordon as soon as this ends, so no eviction may still be on its way.
      await this.evictor.settled();
      await this.scope.report([], this.inventory()).catch(() => undefined);
      throw error;
    } finally {
      pruneTurns(this.scope);
    }
  }

  private inventory(): Inventory {
    return { pods: [...this.notes.values()], workloads: [...this.workloads.values()] };
  }

  private isOursToDrain(node: Node | undefined): node is Node {
    return (
      node?.unschedulable === true && node.marks[refText(this.task.driver.rollout)]?.draining !== undefined
    );
  }

  private watchedNode(): Node | undefined {
    return sameNode(this.task.node, this.scope.watches.nodes.get(this.task.node.name));
  }

  private mayEvict({ namespace, name, uid }: Pod): boolean {
    const current = this.scope.watches.pods.get(name, namespace);
    return current?.uid === uid && !current.terminating && this.isOursToDrain(this.watchedNode());
  }

  private async look(wake: () => void): Promise<Looked<Inventory>> {
    const { watches, budgetTurns } = this.scope;
    const node = this.watchedNode();
    if (!this.isOursToDrain(node)) return this.explainNode();

    const judged = await this.survey(node, watches.pods.by('node', node.name));
    const namespaces = [...new Set(judged.map(({ pod }) => pod.namespace))];
    const input: PassInput = {
      pods: judged,
      budgets: namespaces.flatMap((namespace) => watches.budgets.by('namespace', namespace)),
      attempts: this.evictor.attempts,
      turns: budgetTurns,
      hasRecovered: this.task.strategy.pace ? (key) => this.hasRecovered(key) : undefined,
      now: Date.now(),
    };
    let pass = planPass(input);
    for (const eviction of pass.evict) this.evictor.send(eviction, wake);
    // A pod that is being asked for again still waits for what it did before.
    if (pass.evict.length > 0) pass = planPass(input);
    for (const { pod, reason, message } of pass.waits) {
      if (!ROUTINE.includes(reason)) this.amend(pod.uid, { state: 'stuck', reason: message });
    }
    if (this.task.strategy.surgeWorkloads) await this.surge(pass.waits, input.budgets);
    const waits = pass.waits.map((wait) => this.reported(wait));
    if (waits.length > 0 && !node.ready) {
      const message =
        'is not Ready, so its kubelet may never confirm that pods have stopped. Repair, delete or skip it';
      waits.push({ object: `node/${node.name}`, reason: 'NodeNotReady', message });
    }
    return waits.length > 0 || !this.evictor.isIdle ? { waits } : this.confirmEmpty(node);
  }

  /** A pod that has used up its retries is still asked for, since its budget may yet open. */
  private reported({ pod, object, reason, message }: Pass['waits'][number]): Wait {
    const { maxEvictRetries = Infinity } = this.task.strategy;
    const hasFailed =
      (this.evictor.attempts.get(pod.uid)?.refusals ?? 0) > maxEvictRetries && !ROUTINE.includes(reason);
    if (!hasFailed) return { object, reason, message };
    return {
      object,
      reason: 'EvictionFailed',
      message: `has used up maxEvictRetries of ${maxEvictRetries}, and ${message}`,
    };
  }

  private async confirmEmpty(node: Node): Promise<Looked<Inventory>> {
    const live = await this.survey(node, await listPodsOn(this.scope, node));
    const isEmpty = live.every(({ fate }) => fate.kind === 'ignore' || fate.kind === 'sweep');
    if (!isEmpty) return { waits: [] };
    // A kubelet marks a pod as finished just before it is gone, and finished pods are not waited for.
    for (const { pod, fate } of live) {
      if (fate.kind === 'sweep' && (pod.terminating || this.wasSent(pod.uid)))
        this.amend(pod.uid, { state: 'evicted' });
    }
    return { done: this.inventory() };
  }

  /** Part of the drain, since another node's drain may add or take back the same replica meanwhile. */
  private async surge(waits: Pass['waits'], budgets: Budget[]): Promise<void> {
    for (const { pod, reason } of waits) {
      const name = reason === 'DisruptionBudget' ? surgeFor(pod, budgets) : undefined;
      const key = `${pod.namespace}/${name}`;
      if (!name || Date.now() - (this.surgedAt.get(key) ?? 0) < KNOCK_INTERVAL_MS) continue;
      await surgeDeployment(this.scope.kube, this.task, { namespace: pod.namespace, name });
      this.surgedAt.set(key, Date.now());
    }
  }

  /** The watch does not show our cordon: it is behind, or the node has vanished or been taken from us. */
  private async explainNode(): Promise<Looked<Inventory>> {
    const { driver, node: ref } = this.task;
    const node = await readNode(this.scope.kube, ref);
    if (!node) {
      await this.evictor.settled();
      return { done: this.inventory() };
    }
    if (!node.marks[refText(driver.rollout)]?.draining) throw lostItsPlace(driver);
    if (node.unschedulable) return { waits: [] };
    // Whoever did that may need the node; cordoning it again would be fighting them.
    const message = `was uncordoned by someone else, so evictions have stopped. Skip it, or run "kubectl cordon ${ref.name}"; that cordon is then yours to lift`;
    return { waits: [{ object: `node/${ref.name}`, reason: 'NodeUncordoned', message }] };
  }

  /** Judges the pods that are there, and brings the inventory up to date with them. */
  private async survey(node: Node, pods: Pod[]): Promise<Judged[]> {
    const judged = await this.judgePods(node, pods);
    const newcomers = pods.filter(({ uid }) => !this.notes.has(uid));
    for (const workload of countWorkloads(this.scope, newcomers)) {
      if (!this.workloads.has(workload.key)) this.workloads.set(workload.key, workload);
    }
    const present = new Set(pods.map(({ uid }) => uid));
    for (const { uid, state } of this.notes.values()) {
      const wasEvicted = state === 'doomed' || this.evictor.attempts.get(uid)?.state === 'accepted';
      if (!present.has(uid) && (wasEvicted || state === 'stuck')) {
        this.amend(uid, { state: wasEvicted ? 'evicted' : 'awaited', reason: undefined });
      }
    }
    return judged.map(({ pod, fate: usual }) => {
      const earlier = this.notes.get(pod.uid);
      const late = earlier ? earlier.late : true;
      const fate =
        late && usual.kind === 'evict'
          ? returningFate(pod, this.returnsBefore(pod), this.task.strategy)
          : usual;
      // A pod that is shutting down is so because of us if it was ours to evict a moment ago.
      const isLeaving = pod.terminating && (earlier?.state === 'doomed' || earlier?.state === 'stuck');
      this.notes.set(pod.uid, { ...noteOf(pod, isLeaving ? { kind: 'evict' } : fate), late });
      return { pod, fate };
    });
  }

  /**
   * The length of the chain that this pod ends: evicted, back, evicted, back. It is settled when the
   * pod is first seen, so pods that came together are not taken for each other's successors.
   */
  private returnsBefore(pod: Pod): number {
    const known = this.arrivals.get(pod.uid);
    if (known) return known.returns;
    const owner = pod.controller ? `${pod.namespace}/${pod.controller.kind}/${pod.controller.name}` : pod.uid;
    const evicted = [...this.arrivals].filter(
      ([uid, arrival]) => arrival.owner === owner && this.wasSent(uid),
    );
    const returns = Math.max(0, ...evicted.map(([, arrival]) => arrival.returns + 1));
    this.arrivals.set(pod.uid, { owner, returns });
    return returns;
  }

  /** A successor can be seen before the answer to the eviction, so one under way counts. */
  private wasSent(uid: string): boolean {
    return (this.evictor.attempts.get(uid)?.state ?? 'refused') !== 'refused';
  }

  private amend(uid: string, change: Partial<PodNote>): void {
    const note = this.notes.get(uid);
    if (note) this.notes.set(uid, { ...note, ...change });
  }

  private hasRecovered(key: string): boolean {
    const remaining = this.scope.watches.pods.by('workload', key).filter(({ uid }) => !this.wasSent(uid));
    return readyCount(remaining) >= (this.workloads.get(key)?.ready ?? 0);
  }
}

/** Evicts until a live read finds the node empty, or the node has vanished. */
export function evictPods(scope: Scope, task: DrainTask): Promise<Looked<Inventory>> {
  return new Drain(scope, task).run();
}
