import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import type { Cluster } from '@kubernetes/client-node';
import { z } from 'zod';

/** Shorter than a request's own limit, so that the error names the plugin. */
const PLUGIN_TIMEOUT_MS = 15_000;

export interface ExecPlugin {
  apiVersion?: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  provideClusterInfo?: boolean;
}

const credentialSchema = z.object({
  status: z
    .object({
      token: z.string().optional(),
      clientCertificateData: z.string().optional(),
      clientKeyData: z.string().optional(),
      expirationTimestamp: z.string().nullish(),
    })
    .refine(({ token, clientCertificateData }) => token || clientCertificateData),
});
type ExecCredential = z.infer<typeof credentialSchema>['status'];

function execInfo({ apiVersion, provideClusterInfo }: ExecPlugin, cluster: Cluster): string {
  const about = provideClusterInfo && {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify,
    'certificate-authority-data': cluster.caFile ? readFileSync(cluster.caFile, 'base64') : cluster.caData,
    'proxy-url': cluster.proxyUrl,
  };
  const spec = { interactive: false, cluster: about || undefined };
  return JSON.stringify({ apiVersion, kind: 'ExecCredential', spec });
}

/** client-node's own runner never ends a hung plugin, and quotes malformed output, token included. */
export async function runExecPlugin(plugin: ExecPlugin, cluster: Cluster): Promise<ExecCredential> {
  const failure = (problem: string): Error => new Error(`the credential plugin ${plugin.command} ${problem}`);
  const env = {
    ...process.env,
    ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: execInfo(plugin, cluster),
  };
  const output = await new Promise<string>((succeed, fail) => {
    const options = { env, timeout: PLUGIN_TIMEOUT_MS, killSignal: 'SIGKILL' } as const;
    execFile(plugin.command, plugin.args ?? [], options, (error, stdout, stderr) => {
      if (!error) return succeed(stdout);
      if (error.killed) return fail(failure(`gave no answer in ${PLUGIN_TIMEOUT_MS / 1000} s`));
      const lastWords = stderr.trim().split('\n').at(-1)?.slice(0, 300);
      fail(failure(`failed (${error.code ?? error.signal})${lastWords ? `: ${lastWords}` : ''}`));
    }).stdin?.end();
  });
  try {
    return credentialSchema.parse(JSON.parse(output)).status;
  } catch {
    throw failure('did not print an ExecCredential');
  }
}
