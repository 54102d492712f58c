import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { checkManifest } from '../../src/api/manifest.ts';
import { problemsText } from '../../src/api/problems.ts';
import { poolManifest, rolling } from './pool-world.ts';

const upstream = process.env.THESEUS_UPSTREAM_DIR;
const RECREATE = { strategy: { type: 'Recreate' } };
const ours = (name, value, kind = undefined) => ({ kind, annotations: { [`theseus.dev/${name}`]: value } });

test.each([
  ['no strategy and no replicas', { replicas: null }, {}],
  ['one limit at zero, since the other is 1 by default', rolling(3, 0, undefined), {}],
  ['percentages', rolling(3, '150%', '0%'), {}],
  ['the default strategy by name', { strategy: { type: 'RollingUpdate' } }, {}],
  ['a canary', {}, ours('canary', '2')],
  ['no canary with Recreate', RECREATE, ours('canary', '0')],
  ['a set that never forces', {}, ours('on-drain-timeout', 'Wait', 'MachineSet')],
])('a pool may have %s', (_, spec, options) => {
  expect(checkManifest(poolManifest(spec, options))).toEqual({ value: poolManifest(spec, options) });
});

test.each([
  ['both limits at zero', rolling(3, 0, 0), {}, /^spec.strategy.rollingUpdate has both/],
  ['both limits at zero per cent', rolling(3, '0%', '00%'), {}, /^spec.strategy.rollingUpdate has both/],
  ...['oops', '10', '-1%', '1.5%', -1, 0.5].map((limit) => [
    `a maxSurge of ${JSON.stringify(limit)}`,
    rolling(10, limit, '39%'),
    {},
    /^spec.strategy.rollingUpdate.maxSurge must be a whole number/,
  ]),
  ['a bad maxUnavailable', rolling(10, '55%', 'urg'), {}, /^spec.strategy.rollingUpdate.maxUnavailable must/],
  ['an unknown strategy', { strategy: { type: 'UnsupportedType' } }, {}, /^spec.strategy.type .*Recreate/],
  [
    'limits with Recreate',
    { strategy: { type: 'Recreate', rollingUpdate: {} } },
    {},
    /no effect with Recreate/,
  ],
  ['a canary with Recreate', RECREATE, ours('canary', '1'), /canary.* cannot work with Recreate/],
  ['a canary that is no number', {}, ours('canary', '10%'), /must be a number of machines/],
  ['an unknown annotation', {}, ours('canery', '1'), /not a known annotation.*theseus.dev\/canary/],
  ['a canary on a set', {}, ours('canary', '1', 'MachineSet'), /not a known annotation/],
  ['no selector', { selector: null }, {}, /^spec.selector is missing/],
  ['an empty selector', { selector: { matchLabels: null } }, {}, /^spec.selector has no terms/],
  ['a selector that misses the template', { selector: { matchLabels: { a: 'b' } } }, {}, /does not match/],
  ['the same on a set', { selector: { matchLabels: { a: 'b' } } }, { kind: 'MachineSet' }, /does not match/],
  ['negative replicas', { replicas: -1 }, {}, /^spec.replicas /],
  [
    'finalizers in the template',
    { template: { metadata: { finalizers: ['a/b'] } } },
    {},
    /^spec.template.metadata.finalizers /,
  ],
  ['a providerID in the template', { template: { spec: { providerID: 'x' } } }, {}, /the same instance/],
  [
    'a timeout without a unit',
    { template: { spec: { drainTimeout: '30' } } },
    {},
    /^spec.template.spec.drainTimeout /,
  ],
])('a pool is refused for %s', (_, spec, options, message) => {
  expect(problemsText(checkManifest(poolManifest(spec, options)).problems)).toMatch(message);
});

(upstream ? test : test.skip).each(['machine-class.yaml', 'machine-deployment.yaml'])(
  "Gardener's sample %s is accepted",
  (file) => {
    const sample = parse(readFileSync(join(upstream, 'samples/gardener', file), 'utf8'));
    expect(checkManifest(sample)).toEqual({ value: sample });
  },
);
