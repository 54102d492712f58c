import { owner, podFrom } from './builders.ts';

const ownedBy = (reference, controller = true) => ({
  metadata: { ownerReferences: [{ ...reference, controller }] },
});
const annotated = (key, value) => ({ metadata: { annotations: { [key]: value } } });
const volumes = [
  { name: 'data', persistentVolumeClaim: { claimName: 'db' } },
  { name: 'tmp', ephemeral: {} },
  { name: 'cache', emptyDir: {} },
];

test.each([
  ["a Deployment's revisions count together", {}, { workload: 'deployment/shop/web' }],
  [
    'a lone ReplicaSet is its own workload',
    ownedBy(owner('ReplicaSet', 'solo')),
    { workload: 'replicaset/shop/solo' },
  ],
  [
    "an operator's kind is a workload",
    ownedBy(owner('Cluster', 'db', 'cnpg.io/v1')),
    { workload: 'cluster/shop/db' },
  ],
  ['a Job is no workload', ownedBy(owner('Job', 'backup', 'batch/v1')), { workload: undefined }],
  ['a mere owner is no controller', ownedBy(owner('ConfigMap', 'x', 'v1'), false), { controller: undefined }],
  ['a static pod is known by its annotation', annotated('kubernetes.io/config.mirror', ''), { mirror: true }],
  [
    'do-not-disrupt "true" protects',
    annotated('karpenter.sh/do-not-disrupt', 'true'),
    { doNotDisrupt: true },
  ],
  [
    'do-not-disrupt "false" does not',
    annotated('karpenter.sh/do-not-disrupt', 'false'),
    { doNotDisrupt: false },
  ],
  ['ephemeral volumes are claims too', { spec: { volumes } }, { claims: ['db', 'p-tmp'] }],
  [
    "a scheduler's complaint is kept",
    { status: { conditions: [{ type: 'PodScheduled', status: 'False', message: 'no room' }] } },
    { ready: false, problem: 'no room' },
  ],
])('%s', (_, parts, expected) => {
  expect(podFrom('p', parts)).toMatchObject(expected);
});
