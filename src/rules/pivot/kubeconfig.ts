// A kubeconfig from a Secret is someone's data, so it may not make the worker run or read anything.
import { parse } from 'yaml';
import { dig, listAt, textAt } from '../foreign.ts';

const FORBIDDEN = [
  ['users', 'user.exec', 'an exec plugin'],
  ['users', 'user.auth-provider', 'an auth provider'],
  ['users', 'user.client-certificate', 'a local file'],
  ['users', 'user.client-key', 'a local file'],
  ['users', 'user.tokenFile', 'a local file'],
  ['users', 'user.token-file', 'a local file'],
  ['clusters', 'cluster.certificate-authority', 'a local file'],
] as const;

/** All that is ever used of such a kubeconfig. Certificates and keys are in base64. */
export interface Access {
  server: string;
  caData?: string;
  tlsServerName?: string;
  skipTLSVerify: boolean;
  token?: string;
  certData?: string;
  keyData?: string;
}

/** A problem reads on from the Secret's name, and quotes nothing of it. */
export function accessIn(text: string): Access | { problem: string } {
  let config: unknown;
  try {
    config = parse(text, { merge: true, logLevel: 'error' });
  } catch {
    return { problem: 'is not valid YAML' };
  }
  for (const [list, path, what] of FORBIDDEN)
    if (listAt(config, list).some((entry) => dig(entry, path)))
      return { problem: `names ${what} (${path}), which a kubeconfig from a Secret may not` };

  const entry = (list: string, name: string | undefined, field: string): unknown =>
    dig(
      listAt(config, list).find((each) => name !== undefined && textAt(each, 'name') === name),
      field,
    );
  const context = entry('contexts', textAt(config, 'current-context'), 'context');
  const cluster = entry('clusters', textAt(context, 'cluster'), 'cluster');
  const user = entry('users', textAt(context, 'user'), 'user');
  const server = textAt(cluster, 'server');
  if (!server) return { problem: 'has no current context with a server' };
  if (!/^https?:\/\/[^@?#\s]+$/.test(server))
    return { problem: 'has a server that is no plain http or https URL' };
  if (dig(cluster, 'proxy-url')) return { problem: 'has a proxy-url, which is not supported' };
  return {
    server,
    caData: textAt(cluster, 'certificate-authority-data'),
    tlsServerName: textAt(cluster, 'tls-server-name'),
    skipTLSVerify: dig(cluster, 'insecure-skip-tls-verify') === true,
    token: textAt(user, 'token')?.trim(),
    certData: textAt(user, 'client-certificate-data'),
    keyData: textAt(user, 'client-key-data'),
  };
}
