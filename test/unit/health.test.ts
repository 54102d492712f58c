import { mergeWorkloads, shortfall, workloadsOf } from '../../src/rules/nodes/health.ts';
import { node, owner, pod } from './builders.ts';

const key = 'deployment/shop/web';
const replicas = [
  pod('web-1'),
  pod('web-2'),
  pod('web-3', { ready: false }),
  pod('web-4', { terminating: true }),
];

test('a workload is counted once, by its Ready pods that are staying', () => {
  expect(workloadsOf(replicas, () => replicas, [])).toMatchObject([{ key, ready: 2 }]);
});

test('a count from before another node began outranks the present dip', () => {
  const draining = node('b', { marks: { 'noderollout/other': { draining: { [key]: 4 } } } });
  expect(workloadsOf(replicas, () => replicas, [draining])).toMatchObject([{ ready: 4 }]);
});

test.each([
  ['has no workload', { workload: undefined }],
  ['belongs to a DaemonSet', { controller: owner('DaemonSet', 'logs') }],
  ['has finished', { phase: 'Failed' }],
  ['is terminating', { terminating: true }],
])('nothing is awaited for a pod that %s', (_, changes) => {
  expect(workloadsOf([pod('p', changes)], () => replicas, [])).toEqual([]);
});

test('merging keeps the highest count', () => {
  expect(mergeWorkloads(...[2, 3, 1].map((ready) => [{ key, ready }]))).toEqual([{ key, ready: 3 }]);
});

test('a pod that was unready before, or a scale-down since, is no shortfall', () => {
  expect(shortfall({ key, ready: 2 }, replicas)).toBeUndefined();
  expect(shortfall({ key, ready: 5 }, replicas, 2)).toBeUndefined();
});

test.each([
  ['has 1 of 3 pods Ready; no replacement has been created', [pod('web-1')]],
  ['has 2 of 3 pods Ready; web-3 is Running and not Ready', replicas],
  [
    'has 2 of 3 pods Ready; web-5 is Pending and not Ready: no room',
    [...replicas, pod('web-5', { ready: false, phase: 'Pending', problem: 'no room' })],
  ],
])('a shortfall says: %s', (message, pods) => {
  expect(shortfall({ key, ready: 3 }, pods)).toEqual({ object: key, reason: 'WorkloadNotReady', message });
});
