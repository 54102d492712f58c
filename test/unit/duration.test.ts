import { milliseconds, parseDuration } from '../../src/api/duration.ts';

test.each([
  ['90s', 90_000],
  ['1h30m', 5_400_000],
  ['1.5h', 5_400_000],
  ['.5s', 500],
  ['1m5ms', 60_005],
  ['1µs', 1],
  ['8760h', 31_536_000_000],
])('%s is %i ms', (text, expected) => {
  expect(milliseconds(text)).toBe(expected);
});

test.each(['', '90', '0s', '-5s', '1d', '1H', '1h 30m', '1h30', '1e3s', '8760h1s'])(
  '%j is no duration',
  (text) => {
    expect(parseDuration(text)).toBeUndefined();
    expect(() => milliseconds(text)).toThrow('such as 90s or 1h30m');
  },
);
