import { listNodes } from '../../activities/nodes/node-edits.ts';
import { PODS } from '../../kube/resources.ts';
import { DRAIN_COMPLETED_LABEL } from '../../rules/nodes/marks.ts';
import { sum } from '../../rules/numbers.ts';
import { addApps, addNodes, type App, isServing, numbered } from '../fleet.ts';
import type { Lab } from '../lab.ts';
import { Witness } from '../witness.ts';
import { applyAndWait, budgetChecks, type Demo, example } from './demo.ts';

export const EXAMPLE = example('rollout.yaml');

const OLD_NODES = numbered('old', 3);
const APPS: App[] = [
  { name: 'web', replicas: 9, budget: { maxUnavailable: 1 } },
  { name: 'api', replicas: 6, budget: { maxUnavailable: 1 } },
  { name: 'queue', replicas: 6 },
];
const POD_COUNT = sum(APPS.map(({ replicas }) => replicas));

/** The fleet that `EXAMPLE` rolls. Returns a description of it. */
export async function seedExampleFleet(lab: Lab): Promise<string> {
  await addNodes(lab, OLD_NODES, { pool: 'old' });
  await addApps(lab, APPS);
  await addNodes(lab, numbered('new', 3), { pool: 'new' });
  return `3 nodes with pool=old run ${POD_COUNT} pods of web, api and queue; web and api may lose one pod at a time. 3 nodes with pool=new are empty.`;
}

export const nodesDemo: Demo = async (lab, say) => {
  say(await seedExampleFleet(lab));
  const budgeted = APPS.filter(({ budget }) => budget);
  const witness = new Witness(
    lab,
    budgeted.map(({ name }) => name),
  );
  say('$ theseus apply -f examples/rollout.yaml --wait');
  const code = await applyAndWait(lab, EXAMPLE);
  witness.stop();

  const [nodes, pods] = await Promise.all([listNodes(lab.kube), lab.kube.list(PODS)]);
  const old = nodes.filter(({ name }) => OLD_NODES.includes(name));
  const moved = pods.filter((pod) => isServing(pod) && !OLD_NODES.includes(pod.spec?.nodeName ?? ''));
  return [
    { claim: 'the rollout completed', holds: code === 0 },
    {
      claim: 'every old node is cordoned and labelled as drained',
      holds: old.every((node) => node.unschedulable && node.labels[DRAIN_COMPLETED_LABEL]),
    },
    {
      claim: `all ${POD_COUNT} pods are Ready on new nodes`,
      holds: moved.length === POD_COUNT && pods.length === POD_COUNT,
    },
    { claim: `each pod moved once (${witness.moves} moves)`, holds: witness.moves === POD_COUNT },
    { claim: 'one node was in progress at a time', holds: witness.mostInProgress === 1 },
    ...budgetChecks(budgeted, witness),
    {
      claim: 'no taint or mark of ours is left',
      holds: nodes.every(
        ({ marks, taints }) =>
          Object.keys(marks).length === 0 && !taints.some(({ key }) => key.startsWith('theseus.dev/')),
      ),
    },
  ];
};
