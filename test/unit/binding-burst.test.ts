import { mustYield, toWatchedBinding } from '../../src/rules/bindings/watched.ts';

const NOW = Date.parse('2026-01-01T00:10:00Z');
const OLD = { creationTimestamp: '2026-01-01T00:07:00Z' };
const CLAIMED = { phase: 'InProgress', driver: { installationId: 'here', workflowId: 'keeper' } };

const binding = (status?, metadata = {}) =>
  toWatchedBinding('ResourceBinding', {
    metadata: { name: 'web', generation: 1, creationTimestamp: '2026-01-01T00:09:50Z', ...metadata },
    spec: {},
    status,
  });
const unclaimed = (count, metadata?) => Array.from({ length: count }, () => binding(undefined, metadata));

test('a new binding that is under way yields to a burst of those that have had no turn', () => {
  expect(mustYield(binding(CLAIMED), unclaimed(11), NOW)).toBe(true);
});

test.each([
  ['for its first turn', binding(), unclaimed(11)],
  ['once it is old', binding(CLAIMED, OLD), unclaimed(11)],
  ['when it is deleted', binding(CLAIMED, { deletionTimestamp: '2026-01-01T00:09:59Z' }), unclaimed(11)],
  ['when it has settled', binding({ ...CLAIMED, phase: 'Completed', observedGeneration: 1 }), unclaimed(11)],
  ['to a few', binding(CLAIMED), unclaimed(10)],
  ['to those that have long been without a keeper', binding(CLAIMED), unclaimed(11, OLD)],
])('it does not yield %s', (_, watched, others) => {
  expect(mustYield(watched, others, NOW)).toBe(false);
});
