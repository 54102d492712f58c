import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { condition, getExternalWorkflowHandle, startChild, workflowInfo } from '@temporalio/workflow';
import { actorId } from '../../api/ids.ts';
import type { MachineDirective } from '../../api/machines/coordination.ts';
import { MACHINE_API } from '../../api/machines/names.ts';
import { SIGNAL } from '../../api/messages.ts';
import { inBackground } from '../calls.ts';
import { explain } from '../failures.ts';
import type { Keeper } from '../keeper.ts';
import type { Assignment } from './machine-run.ts';

/** Temporal tells only the run that started a child of its end, so the children of earlier runs are asked after. */
const CHECK_UP_MS = 60_000;

/**
 * The Machine workflows of a pool. They are abandoned, in Temporal's sense, so that they outlive
 * continue-as-new. They report through their objects, and one that was terminated is started again.
 */
export class Crew {
  private wanted: Record<string, string> = {};
  /** What each was last told, and when that stops being known to have reached a running workflow. */
  private readonly told = new Map<string, { message: string; until: number }>();
  private readonly telling = new Set<string>();
  private readonly children = new Set<string>();

  constructor(
    private readonly keeper: Keeper,
    private readonly directive: () => MachineDirective,
  ) {
    // Apart from the turns, so that a pause gets through while one waits for the API server.
    inBackground(async () => {
      for (;;) {
        await condition(() => this.uninformed().length > 0);
        for (const name of this.uninformed()) void this.tell(name);
      }
    });
  }

  /** By name, the machines that need their workflow, each with a cue whose change wakes it. */
  want(busy: Record<string, string>): void {
    this.wanted = busy;
    for (const [name, { until }] of this.told) {
      if (!(name in busy) || until <= Date.now()) this.told.delete(name);
      else this.keeper.wakeAt(until);
    }
    if (Object.keys(busy).some((name) => !this.told.has(name))) this.keeper.wakeAt(Date.now() + CHECK_UP_MS);
  }

  private uninformed(): string[] {
    const names = Object.keys(this.wanted);
    const directive = names.length > 0 ? JSON.stringify(this.directive()) : '';
    return names.filter(
      (name) => !this.telling.has(name) && this.told.get(name)?.message !== this.wanted[name] + directive,
    );
  }

  private async tell(name: string): Promise<void> {
    const directive = this.directive();
    const told = { message: this.wanted[name] + JSON.stringify(directive), until: Infinity };
    this.told.set(name, told);
    this.telling.add(name);
    // It may end between the start that finds it running and the signal.
    for (let isTold = false; !isTold;) {
      isTold =
        (!this.children.has(name) && (await this.start(name, directive))) ||
        (await this.signal(name, directive));
    }
    if (!this.children.has(name)) told.until = Date.now() + CHECK_UP_MS;
    this.telling.delete(name);
  }

  private idOf(name: string): string {
    return actorId(workflowInfo().taskQueue, { ...this.keeper.state.ref, kind: 'Machine', name });
  }

  private async start(name: string, directive: MachineDirective): Promise<boolean> {
    const { ref, searchAttributes } = this.keeper.state;
    const assignment: Assignment = { directive, searchAttributes };
    const manifest = {
      apiVersion: MACHINE_API,
      kind: 'Machine',
      metadata: { namespace: ref.namespace, name },
    };
    try {
      const child = await startChild('Machine', {
        workflowId: this.idOf(name),
        args: [manifest, assignment],
        parentClosePolicy: 'ABANDON',
        staticSummary: `Machine ${name}`,
      });
      this.children.add(name);
      // The next turn finds out whether it is still needed.
      const ended = (): void => {
        this.children.delete(name);
        const told = this.told.get(name);
        if (told) told.until = Date.now() + 1000;
        this.keeper.wake();
      };
      child.result().then(ended, ended);
      return true;
    } catch (error) {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
      throw error;
    }
  }

  private async signal(name: string, directive: MachineDirective): Promise<boolean> {
    try {
      await getExternalWorkflowHandle(this.idOf(name)).signal(SIGNAL.directive, directive);
      return true;
    } catch (error) {
      explain(error);
      this.children.delete(name);
      return false;
    }
  }
}
