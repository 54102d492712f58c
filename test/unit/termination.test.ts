import { terminationProblem, terminations } from '../../src/rules/nodes/termination.ts';
import { node } from './builders.ts';

const EC2 = 'aws:///eu-west-1a/i-0abc';
const BY_MACHINE = { machine: { namespace: 'pools', name: 'm', uid: 'uid-m' }, hasOwner: false };

function machine(providerID, status = {}, labels = { node: 'old-1' }) {
  return { metadata: { ...BY_MACHINE.machine, labels }, spec: { providerID }, status };
}

test.each([
  ['its Machine, before its instance', EC2, [machine('aws:///eu-west-1/i-0abc')], BY_MACHINE],
  [
    'a Machine that names it only in its status',
    'lab://1',
    [machine('lab://1', { node: 'old-1' }, {})],
    BY_MACHINE,
  ],
  ['its instance, if it has no Machine', EC2, [], { providerID: EC2 }],
  [
    'its instance, if its name was once a Machine’s',
    EC2,
    [machine('aws:///eu-west-1/i-0def')],
    { providerID: EC2 },
  ],
  [
    'nothing, if the Machine is of another cluster',
    'lab://1',
    [machine('lab://1', { nodeCluster: 'far' })],
    undefined,
  ],
  ['nothing, on Fargate', 'aws:///eu-west-1a/0abc/fargate-ip-10-0-0-1', [], undefined],
  ['nothing, without a providerID', undefined, [], undefined],
])('a node is ended through %s', (_, providerID, machines, expected) => {
  expect(terminations(machines, 'here')(node('old-1', { providerID }))).toEqual(expected);
});

test('a refusal names the nodes that nothing could end, and not one that is going already', () => {
  const nodes = [node('a', { providerID: EC2 }), node('b'), node('c', { deleting: true })];
  expect(terminationProblem(nodes, terminations([], 'here'))).toMatch(/1 node .*providerID: b\./);
});
