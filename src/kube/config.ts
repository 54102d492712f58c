import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import { messageOf, UsageError } from '../api/errors.ts';

export interface ClusterChoice {
  kubeconfig?: string;
  context?: string;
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
