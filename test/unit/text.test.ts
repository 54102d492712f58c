import { byName, canonical } from '../../src/rules/comparing.ts';
import { counted, plain, shellWord, shorten, some } from '../../src/rules/text.ts';

test('plain text has one line, and no escape or bidirectional control', () => {
  expect(plain('a \r\n\t b\u001B[2J\u202Eé')).toBe('a b\uFFFD[2J\uFFFDé');
});

test('text is shortened only beyond the limit', () => {
  expect([shorten('abcd', 4), shorten('abcde', 4)]).toEqual(['abcd', 'abc…']);
});

test('a long list says how many more there are', () => {
  expect([some(['a', 'b'], 2), some(['a', 'b', 'c'], 2), some(['a'], 2, 9)]).toEqual([
    'a, b',
    'a, b and 1 more',
    'a and 8 more',
  ]);
});

test('only a count of one is singular', () => {
  expect([0, 1, 2].map((count) => counted(count, 'node'))).toEqual(['0 nodes', '1 node', '2 nodes']);
});

test.each([
  ['noderollout/a-1', 'noderollout/a-1'],
  ['', "''"],
  ['a $HOME', "'a $HOME'"],
  ["it's", "'it'\\''s'"],
])('%j is the shell word %s', (word, expected) => {
  expect(shellWord(word)).toBe(expected);
});

test('names sort by their numbers, and leading zeros break the tie', () => {
  expect(['n-10', 'n-2', 'n-02', 'm-99'].sort(byName)).toEqual(['m-99', 'n-02', 'n-2', 'n-10']);
});

test('canonical JSON sorts keys at every depth, and keeps the order of lists', () => {
  expect(canonical({ b: [2, { d: 1, c: null }], a: 0, z: undefined })).toBe(
    '{"a":0,"b":[2,{"c":null,"d":1}]}',
  );
});
