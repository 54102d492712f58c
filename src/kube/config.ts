// What a kubeconfig says: which cluster, and how to prove who we are.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig, type User } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { messageOf, UsageError } from '../api/errors.ts';
import type { Access } from '../rules/pivot/kubeconfig.ts';
import type { ExecPlugin } from './exec-plugin.ts';

export interface ClusterChoice {
  kubeconfig?: string;
  context?: string;
}

/** A user entry, with what client-node leaves out or leaves untyped. */
export type Account = Omit<User, 'exec'> & { tokenFile?: string; exec?: ExecPlugin };

/** client-node drops `tokenFile`, and does not look for a plugin beside the kubeconfig as kubectl does. */
function completeUsers(config: KubeConfig, file: string): void {
  const raw = parse(readFileSync(file, 'utf8'), { merge: true, logLevel: 'error' }) as {
    users?: { name: string; user?: { tokenFile?: string } }[];
  };
  const besideFile = (path: string): string => resolve(dirname(file), path);
  for (const user of config.users as Account[]) {
    const tokenFile = raw.users?.find(({ name }) => name === user.name)?.user?.tokenFile;
    if (tokenFile) user.tokenFile = besideFile(tokenFile);
    if (user.exec?.command?.includes('/')) user.exec.command = besideFile(user.exec.command);
  }
}

function kubeconfigFiles(explicit: string | undefined): string[] {
  if (explicit) return [explicit];
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  if (listed.length === 0) return [join(homedir(), '.kube', 'config')].filter(existsSync);
  // kubectl passes over missing files in a list. If all are missing, the first is reported.
  return listed.some(existsSync) ? listed.filter(existsSync) : listed;
}

function readFile(file: string): KubeConfig {
  const config = new KubeConfig();
  try {
    config.loadFromFile(file);
    completeUsers(config, file);
  } catch (error) {
    // A YAML error goes on to quote the file, credentials included.
    throw new UsageError(`Cannot read the kubeconfig ${file}: ${messageOf(error).split('\n')[0]}`);
  }
  return config;
}

/** As in kubectl, the first file to define a name wins; client-node's own merge refuses duplicates. */
function merge(files: KubeConfig[]): KubeConfig {
  const config = new KubeConfig();
  config.loadFromOptions({
    clusters: files.flatMap((file) => file.clusters),
    users: files.flatMap((file) => file.users),
    contexts: files.flatMap((file) => file.contexts),
    currentContext: files.find((file) => file.currentContext)?.currentContext ?? '',
  });
  return config;
}

/** Finds the cluster as kubectl does, except that it never falls back to localhost:8080. */
export function loadKubeConfig({ kubeconfig, context }: ClusterChoice): KubeConfig {
  const files = kubeconfigFiles(kubeconfig);
  const config = merge(files.map(readFile));
  if (files.length === 0) {
    if (!process.env.KUBERNETES_SERVICE_HOST) {
      throw new UsageError('No cluster is configured. Pass --kubeconfig, or set KUBECONFIG.');
    }
    config.loadFromCluster();
  }
  if (context) config.setCurrentContext(context);
  if (!config.getContextObject(config.currentContext) || !config.getCurrentCluster()) {
    const problem = config.currentContext
      ? `no usable context "${config.currentContext}"`
      : 'no current context';
    const known = config.contexts.map(({ name }) => name).join(', ') || 'none';
    throw new UsageError(`The kubeconfig has ${problem}. Choose one with --context (it has: ${known}).`);
  }
  return config;
}

export function configFor({ token, certData, keyData, ...cluster }: Access): KubeConfig {
  const config = new KubeConfig();
  config.loadFromClusterAndUser({ name: 'cluster', ...cluster }, { name: 'user', token, certData, keyData });
  return config;
}
