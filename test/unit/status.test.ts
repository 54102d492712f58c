import { listed, mostPressing, withCondition, withSince } from '../../src/rules/status.ts';
import { NOW, times, wait } from './builders.ts';

const [THEN, LATER] = ['2026-03-01T13:34:47Z', '2026-03-01T13:35:47Z'];

test.each([
  ['a repeated condition keeps both times', {}, THEN, THEN],
  ['a new reason is an update but no transition', { reason: 'Other' }, LATER, THEN],
  ['a new status is a transition', { status: 'False' }, LATER, LATER],
])('%s', (_, change, lastUpdateTime, lastTransitionTime) => {
  const first = { type: 'Cordoned', status: 'True', reason: 'Done', message: '' };
  expect(withCondition(withCondition([], first, NOW), { ...first, ...change }, NOW + 60_000)).toEqual([
    { ...first, ...change, lastUpdateTime, lastTransitionTime },
  ]);
});

test('a wait keeps its start while its object and reason stay the same', () => {
  const earlier = withSince([wait('DisruptionBudget')], [], NOW);
  const waits = [
    { ...wait('DisruptionBudget'), message: 'new counts' },
    wait('PodTerminating'),
    wait('DisruptionBudget', 'pod/shop/db'),
  ];
  expect(withSince(waits, earlier, NOW + 60_000).map(({ since }) => since)).toEqual([THEN, LATER, LATER]);
});

test('what needs attention outlasts what is routine, and long messages are cut', () => {
  const waits = [
    wait('PodTerminating'),
    wait('DisruptionBudget', 'pod/shop/db', 'x'.repeat(9000)),
    wait('Paused'),
  ];
  const kept = mostPressing(waits, 2);
  expect(kept.map(({ reason }) => reason)).toEqual(['Paused', 'DisruptionBudget']);
  expect(kept[1].message).toHaveLength(600);
});

test('a list is left out at zero, and capped at 500 beside its exact count', () => {
  expect(listed('pods', [])).toEqual({});
  expect(listed('pods', times(501, String))).toEqual({ pods: times(500, String), podsCount: 501 });
});
