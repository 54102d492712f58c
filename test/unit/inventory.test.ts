import { mergeInventories, noteOf, podFields } from '../../src/rules/nodes/inventory.ts';
import { pod } from './builders.ts';

const note = (name, state, changes = {}) => ({ namespace: 'shop', name, uid: name, state, ...changes });

test('pods are listed by what became of them, and latecomers are not among the original pods', () => {
  const pods = [
    note('web', 'evicted'),
    noteOf(pod('logs'), { kind: 'ignore', message: 'mirror pod' }),
    note('db', 'stuck', { reason: 'held' }),
    note('late', 'evicted', { late: true }),
  ];
  expect(podFields({ pods })).toEqual({
    nodePods: ['web', 'logs', 'db'],
    nodePodsCount: 3,
    evictedPods: ['web', 'late'],
    evictedPodsCount: 2,
    ignoredPods: [{ name: 'logs', reason: 'mirror pod' }],
    ignoredPodsCount: 1,
    failedPods: [{ name: 'db', reason: 'held' }],
    failedPodsCount: 1,
  });
});

test('only names that collide get their namespace', () => {
  const pods = [note('db', 'doomed'), note('db', 'doomed', { namespace: 'bank' }), note('web', 'doomed')];
  expect(podFields({ pods })).toEqual({ nodePods: ['shop/db', 'bank/db', 'web'], nodePodsCount: 3 });
});

test('a later note replaces an earlier one by UID, so a successor of the same name is another pod', () => {
  const later = [note('db', 'evicted'), note('db', 'doomed', { uid: 'successor' })];
  const merged = mergeInventories(
    { pods: [note('db', 'doomed')], workloads: [] },
    { pods: later, workloads: [] },
  );
  expect(merged.pods).toEqual(later);
});
