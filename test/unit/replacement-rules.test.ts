import { likenessOf, newestOf, successorOf } from '../../src/rules/nodes/successor.ts';
import { surgeFor } from '../../src/rules/nodes/surge.ts';
import { budget, node, pod } from './builders.ts';

const labels = { pool: 'web', 'topology.kubernetes.io/zone': 'a', team: 'x' };
const old = node('old', { labels, createdAt: 1000 });
const newest = newestOf([old, node('peer', { createdAt: 2000 })]);
const fresh = (changes = {}) =>
  node('fresh', { labels: { ...labels, team: 'y' }, createdAt: 2000, ...changes });

test.each([
  ['from the same second as the newest old node', {}, true],
  ['that was there at the start', { uid: 'uid-peer' }, false],
  ['that is older', { createdAt: 1999 }, false],
  ['that is not Ready', { ready: false }, false],
  ['of the control plane', { controlPlane: true }, false],
  ['that another rollout will drain', { marks: { 'noderollout/b': { upcoming: true } } }, false],
  ['that was counted for another node', { replaces: 'uid-other' }, false],
  ['that was counted for this one', { replaces: 'uid-old' }, true],
])('whether a node %s is a replacement', (_, changes, expected) => {
  expect(successorOf(old, likenessOf(old), newest, [fresh(changes)]) !== undefined).toBe(expected);
});

test('a named pool label is used instead of the known ones', () => {
  expect(likenessOf(old, 'team').labels).toEqual({ 'topology.kubernetes.io/zone': 'a', team: 'x' });
});

test.each([
  [1, 1, 'web'],
  ['60%', 2, 'web'],
  ['80%', 2, undefined],
  ['100%', 3, undefined],
  [2, 1, undefined],
  [undefined, 1, undefined],
])('with minAvailable %s of %d, the Deployment to surge is %s', (minAvailable, expected, name) => {
  const closed = budget('web', { minAvailable, expected, needed: expected, allowed: 0 });
  expect(surgeFor(pod('web-1'), [closed])).toBe(name);
});
