// A node's steps. Each can be interrupted and run again.
import type { Strategy } from '../../api/nodes/strategy.ts';
import type { Replacement } from './replacement-run.ts';

const glance = { glance: true };

/** False if the node has vanished. */
export async function check(run: Replacement, strategy: Strategy): Promise<boolean> {
  const { calls, node } = run;
  run.step = 'Checking';
  const found = await calls.wait(
    'Check that every pod may be evicted',
    (a) => a.checkNode({ node, strategy }),
    glance,
  );
  if (!found) return false;
  run.facts = found.facts;
  run.note({ pods: [], workloads: found.workloads });
  return true;
}

/** False if the node has vanished. */
export async function cordon(run: Replacement, strategy: Strategy): Promise<boolean> {
  const { calls, driver, node } = run;
  run.step = 'Cordoning';
  const task = { driver, node, strategy, workloads: run.inventory.workloads };
  const inventory = await calls.quick('Cordon', (a) => a.cordonNode(task));
  if (inventory) run.noteCordon(inventory);
  return inventory !== null;
}

export async function undoSurges(run: Replacement): Promise<void> {
  const { calls, driver, node } = run;
  if (run.mayHaveSurged)
    await calls.quick('Restore surged workloads', (a) => a.restoreReplicas({ driver, node }));
}

export async function evict(run: Replacement, strategy: Strategy): Promise<void> {
  const { calls, driver, node, inventory } = run;
  run.step = 'Evicting';
  run.mayHaveSurged ||= strategy.surgeWorkloads;
  run.note(await calls.wait('Evict the pods', (a) => a.evictPods({ driver, node, strategy, inventory })));
  await undoSurges(run);
}

export async function awaitVolumes(run: Replacement): Promise<void> {
  run.step = 'DetachingVolumes';
  await run.calls.wait('Wait for volumes to detach', (a) => a.awaitDetachment(run.node), glance);
}

/** What follows may take the machine away, and a pause or a slow volume can have let pods back on. */
async function confirmDrained(run: Replacement, strategy: Strategy): Promise<void> {
  const { calls, node, inventory } = run;
  const tolerated = inventory.pods.filter(({ state }) => state === 'ignored').map(({ uid }) => uid);
  if (await calls.quick('Confirm that the node is empty', (a) => a.isStillDrained({ node, tolerated })))
    return;
  await evict(run, strategy);
  await awaitVolumes(run);
}

/** False if the node has vanished. Each try of a hook begins so, since the node may have rebooted after the last. */
export async function beginMaintenance(run: Replacement, strategy: Strategy): Promise<boolean> {
  const { calls, driver, node } = run;
  await confirmDrained(run, strategy);
  const holds = strategy.hooks?.afterDrain !== undefined;
  // Not local: a second try of the workflow task could read the bootID after the reboot.
  const bootID = await calls.irreversible('Note the bootID', (a) =>
    a.beginMaintenance({ driver, node, holds }),
  );
  run.bootID = strategy.waitForReboot ? (bootID ?? undefined) : undefined;
  return bootID !== null;
}

export async function awaitReboot(run: Replacement, { waitForReboot }: Strategy): Promise<void> {
  const { node, bootID } = run;
  if (!waitForReboot || bootID === undefined) return;
  run.step = 'AwaitingReboot';
  await run.calls.wait('Wait for the node to be back', (a) => a.awaitReboot({ node, bootID }), glance);
  run.bootID = undefined;
}

export async function noteSuccessorOwed(
  { calls, node, facts }: Replacement,
  strategy: Strategy,
): Promise<void> {
  if (!strategy.waitForReplacement || !facts) return;
  await calls.quick('Record that a new node is owed', (a) =>
    a.noteSuccessorOwed({ node, likeness: facts.likeness }),
  );
}

export async function afterDrain(run: Replacement, strategy: Strategy): Promise<void> {
  const { calls, driver, node } = run;
  if (strategy.afterDrain !== 'Uncordon') await confirmDrained(run, strategy);
  run.step = 'AfterDrain';
  switch (strategy.afterDrain) {
    case 'Keep':
      return calls.quick('Label the node as drained', (a) => a.labelNode({ driver, node }));
    case 'Uncordon':
      return calls.quick('Uncordon', (a) => a.uncordonNode({ driver, node }));
    case 'Delete':
      return calls.irreversible('Delete the Node', (a) => a.deleteNode({ driver, node }));
  }
}

/** The name of the node that replaces it, if one was waited for. */
export async function awaitSuccessor(
  run: Replacement,
  { waitForReplacement }: Strategy,
): Promise<string | undefined> {
  const { calls, node, facts, newest } = run;
  const likeness = facts?.likeness ?? node.owed;
  if (!waitForReplacement || !likeness) return undefined;
  run.step = 'AwaitingReplacement';
  return calls.wait('Wait for a new node', (a) => a.awaitSuccessor({ node, likeness, newest }));
}

export async function awaitWorkloads(run: Replacement): Promise<void> {
  const { pods, workloads } = run.inventory;
  const evicted = pods.filter(({ state }) => state === 'evicted').map(({ uid }) => uid);
  run.step = 'AwaitingWorkloads';
  await run.calls.wait(
    'Wait for moved workloads to be Ready',
    (a) => a.awaitWorkloads({ workloads, evicted }),
    glance,
  );
}
