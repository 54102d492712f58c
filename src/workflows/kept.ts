import { workflowInfo } from '@temporalio/workflow';
import { type KeptKind, refOf } from '../api/kinds.ts';
import type { KeptManifest, ManagedObject } from '../api/manifest.ts';
import { admit } from './failures.ts';
import { follow, type FollowerState, isActor } from './follower.ts';
import { type Charge, Keeper, keeperState, type KeeperState } from './keeper.ts';

interface Keeping<State extends KeeperState> {
  kind: KeptKind;
  initial: (state: KeeperState) => State;
  charge: (keeper: Keeper<State>) => Charge;
  /** Another of our workflows has started this one, for an object that is stored already. */
  isAssigned?: boolean;
}

/** Keeps the object, or asks its keeper for a change and ends when that has settled or failed. */
export function keep<State extends KeeperState>(
  { kind, initial, charge, isAssigned }: Keeping<State>,
  input: unknown,
  second?: unknown,
): Promise<ManagedObject> {
  const { continuedFromExecutionRunId, memo } = workflowInfo();
  const carried = continuedFromExecutionRunId ? (second as State | FollowerState) : undefined;
  let state = carried && 'ref' in carried ? carried : undefined;
  let request: KeptManifest | undefined;
  if (!state) {
    // The bridge names an object that may be invalid, and the keeper says so in its status.
    const isStored = isAssigned === true || memo?.objectUID !== undefined;
    const manifest = (isStored ? input : (request = admit(kind, input) as KeptManifest)) as KeptManifest;
    if (!isActor(manifest)) return follow(manifest, carried as FollowerState | undefined);
    state = initial(keeperState(refOf(manifest), manifest));
  }
  const keeper = new Keeper(state);
  return keeper.run(charge(keeper), request);
}
