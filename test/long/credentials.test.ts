import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KubeClient } from '../../src/kube/client.ts';
import { Connection } from '../../src/kube/connection.ts';
import { SERVICE_ACCOUNTS } from '../../src/kube/resources.ts';
import { eventually } from '../support/eventually.ts';
import { rollout, useStage } from '../support/stage.ts';
import { startTemporalProxy } from '../support/temporal-proxy.ts';
import { observedWorker } from '../support/worker.ts';

const stage = useStage({ worker: false });
const REVIEWS = { group: 'authentication.k8s.io', version: 'v1', plural: 'selfsubjectreviews' };
const REFUSED = 'a-token-that-was-revoked';
const cleanUps = [];
afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

async function tokenOf(name) {
  await stage.create('v1', 'ServiceAccount', { metadata: { name } });
  const place = { namespace: 'default', name, subresource: 'token' };
  return (await stage.kube.create(SERVICE_ACCOUNTS, place, { spec: {} })).status.token;
}

/** Returns a function that asks the API server who we are. */
function connectAs(name, user) {
  const connection = new Connection({ kubeconfig: stage.lab.cluster.writeKubeconfig(name, user) });
  cleanUps.push(() => connection.close());
  return async () =>
    (await new KubeClient(connection).create(REVIEWS, {}, {})).status.userInfo.username.split(':').at(-1);
}

const together = (ask) => Promise.all(Array.from({ length: 10 }, ask));

/** A plugin beside the kubeconfig. It notes each run, and then does as it was last told. */
function plugin(name) {
  const path = join(stage.lab.folder, name);
  const script = `#!/bin/sh\necho "$$ $KUBERNETES_EXEC_INFO" >> "$0.runs"\n. "$0.does"\n`;
  writeFileSync(path, script, { mode: 0o755 });
  const does = (line) => writeFileSync(`${path}.does`, line);
  return {
    whoAmI: connectAs(name, {
      exec: { apiVersion: 'client.authentication.k8s.io/v1', command: `./${name}` },
    }),
    does,
    issues: (status) => does(`echo '${JSON.stringify({ kind: 'ExecCredential', status })}'`),
    runs: () => readFileSync(`${path}.runs`, 'utf8').trim().split('\n'),
  };
}

describe('Temporal behind mutual TLS and an API key', () => {
  const apiKey = randomUUID();
  let proxy;
  beforeAll(async () => (proxy = await startTemporalProxy(stage.lab, apiKey)));
  afterAll(() => proxy.stop());

  test('the worker and the CLI run a rollout through it, and log no credential', async () => {
    const worker = await observedWorker(stage.lab, ['--log-level=debug'], proxy.env);
    cleanUps.push(() => worker.stop('SIGKILL'));
    await stage.fleet(['old-1'], [{ name: 'web', replicas: 1 }]);
    await worker.says('worker ready');
    expect(await stage.cliApply(rollout(), ['--wait'], { env: proxy.env })).toMatchObject({ code: 0 });
    expect(stage.nodesOf('web')).toEqual(['new-1']);
    expect(await worker.stop()).toBe(0);
    expect(proxy.refused).toEqual([]);
    const { token } = JSON.parse(readFileSync(stage.lab.cluster.kubeconfig, 'utf8')).users[0].user;
    for (const secret of [apiKey, token, 'PRIVATE KEY']) expect(worker.output.stderr).not.toContain(secret);
  });

  test.each([
    ['a wrong key', { TEMPORAL_API_KEY: 'wrong' }, /bad API key/],
    [
      'no client certificate',
      { TEMPORAL_TLS_CLIENT_CERT_PATH: undefined, TEMPORAL_TLS_CLIENT_KEY_PATH: undefined },
      /TLS settings/,
    ],
    ['an authority that we do not trust', { TEMPORAL_TLS_SERVER_CA_CERT_PATH: undefined }, /TLS settings/],
  ])('with %s, both exit 4', async (_, change, message) => {
    const env = { ...proxy.env, ...change };
    const failure = { code: 4, stderr: expect.stringMatching(message) };
    const results = await Promise.all([stage.cli(['get'], { env }), stage.cli(['worker'], { env })]);
    expect(results).toMatchObject([failure, failure]);
  });
});

describe('an exec plugin', () => {
  test('runs once for concurrent requests, and again when its token is about to expire', async () => {
    const [first, second] = [await tokenOf('first'), await tokenOf('second')];
    const { whoAmI, issues, runs } = plugin('expiring');
    issues({ token: first, expirationTimestamp: new Date(Date.now() + 5000).toISOString() });
    expect(new Set(await together(whoAmI))).toEqual(new Set(['first']));
    expect(runs()).toEqual([expect.stringContaining('"apiVersion":"client.authentication.k8s.io/v1"')]);

    issues({ token: second });
    await eventually(async () => expect(await whoAmI()).toBe('second'), 20_000);
    expect(runs()).toHaveLength(2);
  });

  test('runs once more when concurrent requests are refused', async () => {
    const token = await tokenOf('renewed');
    const { whoAmI, does, runs } = plugin('refused');
    does(`[ -e "$0.ran" ] && t=${token} || t=${REFUSED}; : > "$0.ran"; echo '{"status":{"token":"'$t'"}}'`);
    expect(new Set(await together(whoAmI))).toEqual(new Set(['renewed']));
    expect(runs()).toHaveLength(2);
  });

  test('that fails or hangs is named without its output, ended, and tried again', async () => {
    const { whoAmI, does, issues, runs } = plugin('troubled');
    does('echo "please log in" >&2; exit 3');
    await expect(whoAmI()).rejects.toThrow(/troubled failed \(3\): please log in$/);
    does('echo a-bare-token');
    await expect(whoAmI()).rejects.toThrow(/troubled did not print an ExecCredential$/);
    does('exec sleep 120');
    await expect(whoAmI()).rejects.toThrow(/troubled gave no answer/);
    expect(() => process.kill(parseInt(runs().at(-1)), 0)).toThrow('ESRCH');

    issues({ token: await tokenOf('recovered') });
    expect(await whoAmI()).toBe('recovered');
  });
});

test('a token that is replaced in the kubeconfig is picked up', async () => {
  const whoAmI = connectAs('rotated', { token: REFUSED });
  await expect(whoAmI()).rejects.toMatchObject({ status: 401 });
  stage.lab.cluster.writeKubeconfig('rotated', { token: await tokenOf('inline') });
  expect(await whoAmI()).toBe('inline');
});

test.each([
  ['tokenFile', (path) => ({ tokenFile: path })],
  [
    'the form that a pod has',
    (path) => ({ 'auth-provider': { name: 'tokenFile', config: { tokenFile: path } } }),
  ],
])('a token that is replaced in its file is picked up: %s', async (_, user) => {
  const path = join(stage.lab.folder, 'token');
  writeFileSync(path, REFUSED);
  const whoAmI = connectAs('from-file', user(path));
  await expect(whoAmI()).rejects.toMatchObject({ status: 401 });
  writeFileSync(path, `${await tokenOf('in-file')}\n`);
  expect(await whoAmI()).toBe('in-file');
});

test('a kubeconfig that is half written, or now names another server, changes nothing', async () => {
  const { cluster, folder } = stage.lab;
  const whoAmI = connectAs('edited', { token: REFUSED });
  writeFileSync(join(folder, 'edited.kubeconfig'), '{"clusters": [');
  await expect(whoAmI()).rejects.toMatchObject({ status: 401 });
  cluster.writeKubeconfig('edited', { token: await tokenOf('elsewhere') }, `${cluster.server}/other`);
  await expect(whoAmI()).rejects.toMatchObject({ status: 401 });
});
