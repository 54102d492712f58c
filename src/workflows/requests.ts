// Short workflows through which the CLI reaches the cluster, and the one that binds a task queue.
import { ApplicationFailure, condition, defineQuery, setHandler } from '@temporalio/workflow';
import type { Listing } from '../activities/nodes/lookup.ts';
import type { Hub } from '../api/ids.ts';
import type { Kind, ObjectRef } from '../api/kinds.ts';
import { FAILURE, QUERY } from '../api/messages.ts';
import { regular } from './calls.ts';
import { admit, applicationFailureIn, explain } from './failures.ts';

/** Someone is waiting at a terminal, so trouble is reported after a few tries. */
const TRIES = 4;

async function answer<T>(request: Promise<T>): Promise<T> {
  try {
    return await request;
  } catch (error) {
    throw ApplicationFailure.nonRetryable(
      explain(error),
      applicationFailureIn(error)?.type ?? FAILURE.failed,
    );
  }
}

/** Stays open, so that it outlasts retention. Its query also shows that a worker is there. */
export async function TheseusHub(hub: Hub): Promise<void> {
  setHandler(defineQuery<Hub>(QUERY.status), () => hub);
  await condition(() => false);
}

export function TheseusGet(filter: { kind?: Kind; name?: string }): Promise<Listing> {
  return answer(regular('Read the objects', TRIES).findObjects(filter));
}

export function TheseusCheck({ manifest, again }: { manifest: unknown; again: boolean }): Promise<void> {
  return answer(
    regular('Check the manifest', TRIES).checkApplicable({ manifest: admit('NodeRollout', manifest), again }),
  );
}

export async function TheseusDelete(ref: ObjectRef): Promise<void> {
  await regular('Cancel it and wait for its clean-up').stopActor(ref);
  await answer(regular('Delete its record', TRIES * 2).forgetRollout(ref));
}

export function TheseusUnlock(nodeName: string): Promise<string> {
  return answer(regular('Release the node', TRIES).unlockNode(nodeName));
}
