import { withDefaults } from '../../src/api/nodes/strategy.ts';
import {
  limitOf,
  sameSelection,
  selectionProblem,
  selectNodes,
  startable,
} from '../../src/rules/nodes/selection.ts';
import { names, node, selected } from './builders.ts';

const at = (priority, term) => ({ ...term, replacement: { priority } });
const ALL = { matchLabels: {} };
const OLD = { matchLabels: { pool: 'old' } };
const GPU = { matchLabels: { gpu: 'yes' } };

describe('selecting nodes', () => {
  const fleet = [
    node('a', { labels: { pool: 'old' } }),
    node('b', { labels: { pool: 'old', gpu: 'yes' } }),
    node('c', { labels: { pool: 'new' } }),
  ];

  test.each([
    ['the highest matching selector wins', { nodeSelectors: [at(5, GPU), at(1, OLD)] }, 'b:5 a:1'],
    ['the order of selectors is irrelevant', { nodeSelectors: [at(1, OLD), at(5, GPU)] }, 'b:5 a:1'],
    [
      'a name overrides a selector, even downwards',
      { nodeSelectors: [at(5, OLD)], nodeNames: [at(1, { name: 'a' })] },
      'b:5 a:1',
    ],
    [
      'a name without a priority overrides with 0',
      { nodeSelectors: [at(5, OLD)], nodeNames: [{ name: 'a' }] },
      'b:5 a:0',
    ],
    ['a missing priority is 0, above a negative one', { nodeSelectors: [at(-1, OLD), GPU] }, 'b:0 a:-1'],
    ['empty matchLabels selects every node', { nodeSelectors: [ALL] }, 'a:0 b:0 c:0'],
  ])('%s', (_, spec, expected) => {
    expect(
      selectNodes(spec, fleet)
        .map(({ name, priority }) => `${name}:${priority}`)
        .join(' '),
    ).toBe(expected);
  });

  test('ties go in natural order, however the cluster lists them', () => {
    const nodes = ['n-10', 'n-2', 'n-1'].map((name) => node(name));
    for (const listed of [nodes, nodes.toReversed()])
      expect(names(selectNodes({ nodeSelectors: [ALL] }, listed))).toEqual(['n-1', 'n-2', 'n-10']);
  });

  test('the control plane goes last within its priority, but before a lower one', () => {
    const nodes = [node('a', { controlPlane: true }), node('b'), node('c')];
    const spec = { nodeSelectors: [ALL], nodeNames: [at(-1, { name: 'b' })] };
    expect(names(selectNodes(spec, nodes))).toEqual(['c', 'a', 'b']);
  });

  test.each([
    [
      'an unknown name is an error though others match',
      { nodeNames: [{ name: 'a' }, { name: 'z' }] },
      expect.stringMatching(/not in the cluster: z\.$/),
    ],
    [
      'selecting nothing is an error',
      { nodeSelectors: [{ matchLabels: { pool: 'x' } }] },
      expect.stringContaining('matches no node'),
    ],
    [
      'one idle selector among others is fine',
      { nodeSelectors: [OLD, { matchLabels: { pool: 'x' } }] },
      undefined,
    ],
  ])('%s', (_, spec, problem) => {
    expect(selectionProblem(spec, selectNodes(spec, fleet))).toEqual(problem);
  });
});

test.each([
  ['the order of terms', true, { nodeSelectors: [GPU, OLD] }],
  ['a priority of 0', true, { nodeSelectors: [at(0, OLD), GPU] }],
  ['a strategy', true, { nodeSelectors: [OLD, GPU], strategy: { force: true } }],
  ['another priority', false, { nodeSelectors: [at(1, OLD), GPU] }],
  ['another label', false, { nodeSelectors: [OLD, ALL] }],
  ['a further name', false, { nodeSelectors: [OLD, GPU], nodeNames: [{ name: 'a' }] }],
])('%s leaves the selection the same: %s', (_, isSame, spec) => {
  expect(sameSelection({ nodeSelectors: [OLD, GPU] }, spec)).toBe(isSame);
});

test.each([
  [3, 10, 3],
  ['25%', 11, 2],
  ['29%', 100, 29],
  ['10%', 3, 1],
  ['100%', 7, 7],
  ['100%', 5000, 200],
])('maxUnavailable %s of %i nodes allows %i', (maxUnavailable, count, limit) => {
  expect(limitOf(withDefaults({ maxUnavailable }), count)).toBe(limit);
});

test.each([
  ['only the first tier may start', [selected('a', 1), selected('b', 1), selected('c')], [], ['a', 'b']],
  ['a node may start beside its equal', [selected('a')], [selected('x')], ['a']],
  ['nothing starts beside a higher priority', [selected('a')], [selected('x', 1)], []],
  ['the control plane waits for the workers of its priority', [selected('a', 0, true)], [selected('x')], []],
  ['an empty queue starts nothing', [], [], []],
])('%s', (_, queue, inProgress, expected) => {
  expect(names(startable(queue, inProgress))).toEqual(expected);
});
