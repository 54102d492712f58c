import { matches } from '../../src/api/labels.ts';

test.each([
  ['pool', 'In', ['old', 'older'], true],
  ['zone', 'In', [''], false],
  ['pool', 'NotIn', ['old'], false],
  ['zone', 'NotIn', ['a'], true],
  ['pool', 'Exists', [], true],
  ['constructor', 'Exists', [], false],
  ['pool', 'DoesNotExist', [], false],
  ['zone', 'DoesNotExist', [], true],
  ['cores', 'Gt', ['9'], true],
  ['cores', 'Lt', ['9'], false],
  ['zone', 'Lt', ['9'], false],
  ['pool', 'Resembles', ['old'], false],
])('%s %s %j matches pool=old,cores=16: %s', (key, operator, values, expected) => {
  expect(matches({ matchExpressions: [{ key, operator, values }] }, { pool: 'old', cores: '16' })).toBe(
    expected,
  );
});

test('labels and expressions must all hold', () => {
  const selector = { matchLabels: { pool: 'old' }, matchExpressions: [{ key: 'gpu', operator: 'Exists' }] };
  const candidates = [{ pool: 'old' }, { gpu: '' }, { pool: 'old', gpu: '' }];
  expect(candidates.map((labels) => matches(selector, labels))).toEqual([false, false, true]);
});
