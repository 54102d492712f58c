import { fileURLToPath } from 'node:url';
import { parseAllDocuments } from 'yaml';
import { GATE } from '../../src/activities/nodes/gate-store.ts';
import { KubeClient } from '../../src/kube/client.ts';
import { Connection } from '../../src/kube/connection.ts';
import { ACCESS_REVIEWS, CONFIG_MAPS, NAMESPACES, SERVICE_ACCOUNTS } from '../../src/kube/resources.ts';
import { isServing } from '../../src/lab/fleet.ts';
import { freePort } from '../../src/tools/temporal-server.ts';
import { eventually } from '../support/eventually.ts';
import { OLD, rollout, useStage } from '../support/stage.ts';

const stage = useStage({ worker: false, crds: true });
const CHART = fileURLToPath(new URL('../../deploy/chart', import.meta.url));
const SECRETS = { group: '', version: 'v1', plural: 'secrets' };
const TEMPORAL = ['temporal.address=temporal.test:7233'];
const FROM_SECRETS = [
  'temporal.existingSecret=temporal',
  'temporal.apiKey.secretName=key',
  'temporal.tls.caSecretName=ca',
  'temporal.tls.clientSecretName=client',
];
const EXTRAS = [
  ...['deleteNodes', 'surgeWorkloads', 'writeBlocks'].map((name) => `jobs.nodes.${name}=true`),
  'jobs.nodes.hookNamespaces={ops}',
];

const set = (values) => values.map((value) => `--set=${value}`);

async function helm(...args) {
  const { code, stdout, stderr } = await stage.tool('helm', ...args, '--namespace=ops');
  // A breach of Pod Security by a Deployment is only a warning.
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return stdout;
}

const install = (values) => helm('upgrade', '--install', 'theseus', CHART, ...set(values));

async function serviceAccount() {
  const place = { namespace: 'ops', name: 'theseus', subresource: 'token' };
  const { token } = (await stage.kube.create(SERVICE_ACCOUNTS, place, { spec: {} })).status;
  const kubeconfig = stage.lab.cluster.writeKubeconfig('theseus', { token });
  const kube = new KubeClient(new Connection({ kubeconfig }));
  /** Those of `requests` that are allowed. Each reads `verb resource[.group][/subresource] [namespace]`. */
  const allowed = async (requests) => {
    const answers = await Promise.all(
      requests.map((request) => {
        const [, verb, resource, group, subresource, namespace] =
          /^(\w+) (\w+)(?:\.([\w.]+))?(?:\/(\w+))?(?: (.+))?$/.exec(request);
        const resourceAttributes = { verb, resource, group, subresource, namespace };
        return kube.create(ACCESS_REVIEWS, {}, { spec: { resourceAttributes } });
      }),
    );
    return requests.filter((_, index) => answers[index].status.allowed);
  };
  return { kubeconfig, kube, allowed };
}

const replicas = () =>
  stage.lab.kubelets.pods.all().filter((pod) => pod.metadata.namespace === 'ops' && isServing(pod));

beforeAll(() => {
  const labels = Object.fromEntries(
    ['enforce', 'warn'].map((mode) => [`pod-security.kubernetes.io/${mode}`, 'restricted']),
  );
  return stage.kube.create(NAMESPACES, {}, { metadata: { name: 'ops', labels } });
});

test('the chart lints, takes Temporal settings from Secrets, and refuses values that cannot work', async () => {
  await helm('lint', '--strict', CHART, ...set([...FROM_SECRETS, ...EXTRAS]));
  const objects = parseAllDocuments(await helm('template', CHART, ...set(FROM_SECRETS)));
  const { spec } = objects.map((each) => each.toJS()).find((each) => each?.kind === 'Deployment')
    .spec.template;
  expect(spec.containers).toMatchObject([
    {
      envFrom: [{ secretRef: { name: 'temporal' } }],
      env: expect.arrayContaining([
        { name: 'TEMPORAL_API_KEY', valueFrom: { secretKeyRef: { name: 'key', key: 'api-key' } } },
      ]),
      securityContext: { readOnlyRootFilesystem: true },
    },
  ]);
  expect((await stage.tool('helm', 'template', CHART)).stderr).toContain('Set temporal.address');
  const misspelt = await stage.tool(
    'helm',
    'template',
    CHART,
    ...set([...TEMPORAL, 'jobs.nodes.deleteNode=true']),
  );
  expect(misspelt).toMatchObject({ code: 1, stderr: expect.stringContaining('deleteNode') });
});

test("the service account alone rolls the nodes under the chart's own pods, and the gate outlives the chart", async () => {
  await stage.fleet(['old-1', 'old-2'], [{ name: 'web', replicas: 2, budget: { maxUnavailable: 1 } }], []);
  const ports = [`healthPort=${await freePort()}`, `metrics.port=${await freePort()}`];
  await install([...TEMPORAL, ...ports, 'bindAddress=127.0.0.1', 'clusterName=staging']);
  await eventually(() => expect(replicas()).toHaveLength(2));
  expect(new Set(replicas().map(({ spec }) => spec.nodeName))).toEqual(new Set(['old-1', 'old-2']));
  await stage.addNodes(['new-1']);

  // No container runs in the lab, so a process with the container's arguments stands in for it.
  const [{ args, ports: served, readinessProbe, livenessProbe }] = replicas()[0].spec.containers;
  const { kubeconfig } = await serviceAccount();
  const worker = await stage.lab.startWorker(args.slice(1), { KUBECONFIG: kubeconfig });
  for (const { httpGet } of [readinessProbe, livenessProbe]) {
    const { containerPort } = served.find(({ name }) => name === httpGet.port);
    expect((await fetch(`http://127.0.0.1:${containerPort}${httpGet.path}`)).status).toBe(200);
  }

  expect(await stage.cli(['plan', '-f', '-'], { input: JSON.stringify(rollout()) })).toMatchObject({
    code: 0,
  });
  expect(await stage.cliApply(rollout(), ['--wait'])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('staging'),
  });
  expect(replicas().map(({ spec }) => spec.nodeName)).toEqual(['new-1', 'new-1']);
  expect(stage.nodesOf('web')).toEqual(['new-1', 'new-1']);
  expect(await stage.actor(rollout(OLD, { afterDrain: 'Delete' })).apply()).toMatchObject({
    accepted: false,
    reason: expect.stringContaining('delete nodes'),
  });
  const metrics = await (await fetch(`http://127.0.0.1:${served[1].containerPort}/metrics`)).text();
  expect(metrics).toContain('code="201"');
  expect(metrics).not.toContain('code="403"');
  await worker.stop();

  await helm('uninstall', 'theseus');
  expect((await stage.kube.get(NAMESPACES, { name: GATE.namespace })).status.phase).toBe('Active');
  expect(await stage.kube.find(CONFIG_MAPS, GATE)).toBeDefined();
});

test('dangerous rights come only with their switches, and some never do', async () => {
  const always = [
    'get deployments.apps/scale default',
    'get widgets.example.test/scale default',
    'patch noderollouts.navarchos.pusher.com/status',
    'watch rolloutblocks.shipper.booking.com',
    'watch customresourcedefinitions.apiextensions.k8s.io',
    'create events default',
  ];
  const optional = [
    'delete nodes',
    'patch deployments.apps default',
    'patch horizontalpodautoscalers.autoscaling default',
    'create jobs.batch ops',
    'delete rolloutblocks.shipper.booking.com default',
  ];
  const never = [
    'get secrets ops',
    'get configmaps kube-system',
    'create jobs.batch default',
    'create pods default',
    'delete pods default',
    'create pods/exec default',
    'patch deployments.apps/scale default',
    'get widgets.example.test default',
    'create namespaces',
  ];
  const all = [...always, ...optional, ...never];

  await install(TEMPORAL);
  const { kube, allowed } = await serviceAccount();
  await eventually(async () => expect(await allowed(all)).toEqual(always));
  await expect(kube.list(SECRETS, { namespace: 'ops' })).rejects.toMatchObject({ status: 403 });

  await install([...FROM_SECRETS, ...EXTRAS]);
  await eventually(async () => expect(await allowed(all)).toEqual([...always, ...optional]));

  await install([...TEMPORAL, ...EXTRAS, 'jobs.nodes.enabled=false']);
  await eventually(async () =>
    expect(await allowed(['patch nodes', 'list pods', 'delete nodes'])).toEqual([]),
  );
  await helm('uninstall', 'theseus');
});
