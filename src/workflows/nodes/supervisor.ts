import { ApplicationFailure, CancellationScope, condition } from '@temporalio/workflow';
import { milliseconds } from '../../api/duration.ts';
import { FAILURE } from '../../api/messages.ts';
import type { Directive, Report } from '../../api/nodes/coordination.ts';
import type { Strategy } from '../../api/nodes/strategy.ts';
import { waitText } from '../../rules/summary.ts';
import { canonical, some } from '../../rules/text.ts';
import type { Calls } from '../calls.ts';
import { applicationFailureIn, explain } from '../failures.ts';

/** Time that several steps share. It runs only while one of them does, so a pause stops it. */
export class Deadline {
  spentMs = 0;

  constructor(
    readonly field: string,
    readonly length: (strategy: Strategy) => string,
  ) {}

  static of(field: Extract<keyof Strategy, `${string}Timeout`>): Deadline {
    return new Deadline(field, (strategy) => strategy[field]);
  }
}

export interface StepOptions {
  /** A further reason to stop the step and start it over. */
  isMoot?: () => boolean;
  /** Runs when the step has failed, before any wait for `resume`. */
  afterFailure?: () => Promise<void>;
}

type Try<T> = { value: T } | { failure: string } | 'interrupted';

/**
 * Runs a node's steps under its rollout's directive. A pause or a new strategy stops the step and
 * later starts it over, so every step must be repeatable.
 */
export class Supervisor {
  isPaused = false;
  stalled: Report['stalled'];

  constructor(
    public directive: Directive,
    private readonly calls: Calls,
  ) {}

  async run<T>(
    deadline: Deadline,
    step: (strategy: Strategy) => Promise<T>,
    options: StepOptions = {},
  ): Promise<T> {
    const isHalted = (): boolean => this.directive.paused || options.isMoot?.() === true;
    for (;;) {
      await this.sitOutPause();
      const result = await this.tryOnce(deadline, step, isHalted);
      if (result === 'interrupted') continue;
      if ('value' in result) return result.value;
      await options.afterFailure?.();
      await this.stall(result.failure);
      deadline.spentMs = 0;
    }
  }

  private async sitOutPause(): Promise<void> {
    this.isPaused = this.directive.paused;
    try {
      await condition(() => !this.directive.paused);
    } finally {
      this.isPaused = false;
    }
  }

  private async tryOnce<T>(
    deadline: Deadline,
    step: (strategy: Strategy) => Promise<T>,
    isHalted: () => boolean,
  ): Promise<Try<T>> {
    const { strategy } = this.directive;
    const limit = `${deadline.field} of ${deadline.length(strategy)}`;
    const started = Date.now();
    const scope = new CancellationScope();
    let hasEnded = false;
    const work = Promise.allSettled([scope.run(() => step(strategy))]).finally(() => (hasEnded = true));
    const original = canonical(strategy);
    const isOver = (): boolean => hasEnded || isHalted() || canonical(this.directive.strategy) !== original;

    let isInTime: boolean, waits: string[], wasStopped: boolean;
    try {
      const remaining = Math.max(1, milliseconds(deadline.length(strategy)) - deadline.spentMs);
      isInTime = await condition(isOver, remaining, { summary: limit });
    } finally {
      waits = this.calls.waitingFor.map(waitText);
      wasStopped = !hasEnded;
      if (wasStopped) scope.cancel();
      await work;
      deadline.spentMs += Date.now() - started;
    }
    const [result] = await work;
    if (result.status === 'fulfilled') return { value: result.value };
    const failure = explain(result.reason);
    // An activity that is asked to stop on a lost worker ends in a timeout, and not as cancelled.
    if (!wasStopped || applicationFailureIn(result.reason)?.nonRetryable) return { failure };
    if (isInTime) return 'interrupted';
    return { failure: `The ${limit} passed${waits.length > 0 ? `, waiting for: ${some(waits, 3)}` : ''}.` };
  }

  /** Under `onFailure: Pause`, keeps the node as it is until the rollout is resumed. */
  private async stall(message: string): Promise<void> {
    const { strategy, resumes } = this.directive;
    if (strategy.onFailure !== 'Pause') throw ApplicationFailure.nonRetryable(message, FAILURE.failed);
    this.stalled = { message, resumes };
    try {
      await condition(() => this.directive.resumes > resumes);
    } finally {
      this.stalled = undefined;
    }
  }
}
