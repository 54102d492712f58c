import { parseManifests } from '../../src/starter/manifest-text.ts';
import { API_VERSION, rollout, times } from './builders.ts';

const HEAD = `apiVersion: ${API_VERSION}\nkind: NodeRollout\nmetadata:\n  name: kernel\n`;
const YAML = `${HEAD}spec:\n  nodeSelectors:\n    - matchLabels:\n        pool: old\n`;
const FROM_KUBECTL = `apiVersion: v1
items:
- apiVersion: ${API_VERSION}
  kind: NodeRollout
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"kind":"NodeRollout"}
    creationTimestamp: "2026-03-01T13:34:47Z"
    generation: 1
    managedFields:
    - fieldsV1:
        f:spec:
          .: {}
    name: kernel
    resourceVersion: "812"
    uid: 0b1e6f0c-5c1d-4a53-9d0e-3f6f1f1d2a77
  spec:
    nodeSelectors:
    - matchLabels:
        pool: old
  status:
    phase: Completed
kind: List
metadata:
  resourceVersion: ""
`;

const lines = (count, make) => times(count, make).join('\n');
/** Anchors that each build on the one before. */
const chain = (count, first, next) =>
  `a0: &a0 ${first}\n${lines(count, (i) => `a${i + 1}: &a${i + 1} ${next(`*a${i}`)}`)}`;
const selectorsOf = (text) => parseManifests(text, 'f').manifests[0].manifest.spec.nodeSelectors;

test.each([
  ['plain YAML', YAML, '1:1'],
  ['CRLF line ends', `\n${YAML}`.replaceAll('\n', '\r\n'), '2:1'],
  ['comments', `# why\n${YAML.replace('old', 'old # the pool')}`, '2:1'],
  ['empty documents', `---\n# nothing\n---\n${YAML}---\n`, '4:1'],
  ['JSON indented with tabs', JSON.stringify(rollout(), null, '\t'), '1:1'],
  ['the List that kubectl get prints', FROM_KUBECTL, '3:3'],
])('reads %s', (_, text, place) => {
  expect(parseManifests(text, 'f')).toEqual({
    manifests: [{ manifest: rollout(), place: `f:${place}` }],
    problems: [],
  });
});

test('reads anchors and merge keys, where an alias means the latest anchor of its name', () => {
  const text = `${HEAD}spec:
  nodeSelectors:
    - &first { matchLabels: &labels { pool: old, zone: a } }
    - matchLabels: &labels { <<: { pool: new }, zone: b }
    - *first
    - matchLabels: { zone: c, <<: *labels }`;
  expect(selectorsOf(text).map(({ matchLabels }) => matchLabels.pool + matchLabels.zone)).toEqual([
    'olda',
    'newb',
    'olda',
    'newc',
  ]);
});

test('keeps a key that looks like a number as it was written', () => {
  expect(selectorsOf(YAML.replace('pool', '1.30'))).toEqual([{ matchLabels: { '1.30': 'old' } }]);
});

test('reads 5,000 node names that share a priority through an alias', () => {
  const rest = lines(4999, (index) => `  - name: n-${index}\n    replacement: *p`);
  const text = `${HEAD}spec:\n  nodeNames:\n  - { name: a, replacement: &p { priority: 1 } }\n${rest}`;
  expect(parseManifests(text, 'f').manifests[0].manifest.spec.nodeNames).toHaveLength(5000);
});

test.each([
  [
    'a misspelt field',
    YAML.replace('matchLabels', 'matchLabel'),
    /^f:7:7: spec.nodeSelectors\[0\].matchLabel is not a known field. Did you mean "matchLabels"\?$/,
  ],
  [
    'a missing field, at its parent',
    YAML.replace('nodeSelectors:', 'nodeNames:').replace(/matchLabels:\n.*/, '{}'),
    /^f:7:7: spec.nodeNames\[0\].name is missing/,
  ],
  ['an unquoted true', YAML.replace('old', 'true'), /^f:8:9: .*pool must be text.*boolean. Put it in quotes/],
  ['an unquoted 1.30', YAML.replace('old', '1.30'), /^f:8:9: .*pool must be text.*number. Put it in quotes/],
  ['a fault in a later document', `${YAML}---\napiVersion: v1\nkind: Secret`, /^f:11:1: kind "Secret"/],
  [
    'a fault in an item of a List',
    FROM_KUBECTL.replace('pool: old', 'pool: 1'),
    /^f:21:9: spec.nodeSelectors/,
  ],
  ['a fault in JSON', JSON.stringify(rollout({ spec: 1 }), null, 2), /^f:7:3: spec must be a mapping/],
  ['a bare list', '- a', /^f:1:1: the manifest must be one object/],
  ['a kind that is a mapping', 'kind: { toString: 1 }', /^f:1:1: kind /],
  ['a tab as indentation', YAML.replace('  name', '\tname'), /^f:4:1: .*Tabs are not allowed/],
  ['a no-break space', YAML.replace(': ', ':\u00A0'), /^f:1:1: .*no-break space/],
  ['an unrendered template', YAML.replace('old', '{{ .Values.pool }}'), /^f:8:\d+: .*render it first/],
  ['an unknown tag', YAML.replace('old', '!env POOL'), /^f:8:15: .*!env/],
  ['a repeated key', `${YAML}        pool: new`, /^f:9:9: "pool" is given twice/],
  [
    'a __proto__ label, whose loss would select every node',
    YAML.replace('pool', '__proto__'),
    /^f:8:9: "__proto__" cannot be a key/,
  ],
  ['an alias without an anchor', `${HEAD}spec: *other`, /^f:5:7: the alias \*other has no anchor/],
  [
    'a circular alias',
    `${HEAD}spec: &s\n  nodeSelectors: [*s]`,
    /^f:6:19: the alias \*s is inside its own anchor/,
  ],
  ['a circular merge', `${HEAD}spec: &s\n  <<: *s`, /^f:6:7: the alias \*s is inside its own anchor/],
  ['a merge of text', `${HEAD}spec:\n  <<: text`, /^f:1:1: .*Merge sources must be maps/],
  ['an alias bomb', chain(30, '[x]', (a) => `[${a}, ${a}]`), /aliases repeat this value too often/],
  [
    'an alias bomb of empty lists',
    chain(30, '[]', (a) => `[${a}, ${a}]`),
    /aliases repeat this value too often/,
  ],
  [
    'a merge bomb',
    chain(30, '{ x: 1 }', (a) => `{ <<: [${a}, ${a}] }`),
    /aliases repeat this value too often/,
  ],
  [
    'many aliases of a long text',
    `a: &a ${'x'.repeat(500_000)}\nb: [${'*a,'.repeat(9000)}]`,
    /aliases repeat this value too often/,
  ],
  ['deep nesting in brackets', '['.repeat(500_000), /nested more than 64 levels/],
  ['deep nesting in a block', '- '.repeat(500_000), /nested more than 64 levels/],
  ['deep nesting through aliases', chain(200, '[]', (a) => `[${a}]`), /nested more than 64 levels/],
  ['very many keys', lines(100_000, (index) => `k${index}: 1`), /too many entries. Split it/],
])('refuses %s', (_, text, message) => {
  expect(parseManifests(text, 'f').problems).toEqual([expect.stringMatching(message)]);
});

test('a problem is short and free of terminal escapes, whatever it quotes', () => {
  const [problem] = parseManifests(`a: *\u001B${'x'.repeat(100_000)}`, 'f').problems;
  expect(problem).toMatch(/^f:1:4: the alias \*\uFFFDx{1,1000}…$/);
});
