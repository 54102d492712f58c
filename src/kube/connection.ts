import { EventEmitter } from 'node:events';
import { readFile } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { type Cluster, KubeConfig } from '@kubernetes/client-node';
import { type Account, type ClusterChoice, loadKubeConfig } from './config.ts';
import { type Action, ConnectionError } from './errors.ts';
import { runExecPlugin } from './exec-plugin.ts';

/** How soon a changed kubeconfig, token file or certificate is noticed while the old one still works. */
const CREDENTIALS_LIFETIME_MS = 30_000;
const EARLY_RENEWAL_MS = 10_000;

interface HttpRequest {
  method: string;
  path: string;
  contentType?: string;
  headers?: Record<string, string>;
  body?: string;
  signal: AbortSignal;
}

/** A request that has had its answer, or without a `status`, will have none. */
export interface RequestOutcome extends Action {
  path: string;
  status?: number;
  error?: unknown;
  durationMs: number;
}

interface Credentials {
  options: Promise<https.RequestOptions>;
  expires: number;
}

function entriesOf(config: KubeConfig): string {
  return JSON.stringify([config.getCurrentCluster(), config.getCurrentUser()]);
}

function base64(text: string | undefined): string | undefined {
  return text && Buffer.from(text).toString('base64');
}

/**
 * Kept-alive connections to one API server. client-node supplies the TLS options, but its own
 * requests pay for a handshake each, and its models drop fields that they do not know.
 */
export class Connection {
  readonly server: string;
  readonly name: string;
  readonly events = new EventEmitter<{ request: [RequestOutcome] }>();
  private config: KubeConfig;
  /** `config` as it was read: an auth provider writes the tokens that it renews into it. */
  private entries: string;
  private credentials?: Credentials;
  private fromPlugin?: { secrets: Partial<Account>; renewAt: number };
  private pool?: { agent: http.Agent; certificates: string };

  constructor(private readonly choice: ClusterChoice | KubeConfig) {
    this.config = choice instanceof KubeConfig ? choice : loadKubeConfig(choice);
    this.entries = entriesOf(this.config);
    this.server = (this.config.getCurrentCluster()?.server ?? '').replace(/\/$/, '');
    this.name = this.config.currentContext;
  }

  async send(request: HttpRequest): Promise<http.IncomingMessage> {
    try {
      const used = this.currentCredentials();
      const response = await this.sendOnce(request, used);
      if (response.statusCode !== 401) return response;
      response.resume();
      // Of the requests that were refused together, only the first discards the credentials.
      if (this.credentials === used) this.credentials = this.fromPlugin = undefined;
      return await this.sendOnce(request, this.currentCredentials());
    } catch (error) {
      throw new ConnectionError(this.server, request.signal.aborted ? request.signal.reason : error);
    }
  }

  close(): void {
    this.pool?.agent.destroy();
  }

  private async sendOnce(
    { method, path, contentType, headers: further, body, signal }: HttpRequest,
    credentials: Credentials,
  ): Promise<http.IncomingMessage> {
    const options = await new Promise<https.RequestOptions>((resolve, reject) => {
      const giveUp = (): void => reject(new Error('gave up waiting for credentials'));
      signal.addEventListener('abort', giveUp, { once: true });
      credentials.options.then(resolve, reject).finally(() => signal.removeEventListener('abort', giveUp));
    });
    const headers = {
      ...options.headers,
      accept: 'application/json',
      'user-agent': 'theseus',
      ...further,
      ...(body === undefined
        ? {}
        : { 'content-type': contentType, 'content-length': Buffer.byteLength(body) }),
    };
    const transport = this.server.startsWith('https:') ? https : http;
    return new Promise((resolve, reject) => {
      const { agent, auth } = options;
      transport
        .request(this.server + path, { agent, auth, method, headers, signal }, resolve)
        .on('error', reject)
        .end(body);
    });
  }

  /** Concurrent requests share one refresh, so an exec plugin runs once. */
  private currentCredentials(): Credentials {
    if (this.credentials && this.credentials.expires > Date.now()) return this.credentials;
    const fresh = { options: this.fetchCredentials(), expires: Date.now() + CREDENTIALS_LIFETIME_MS };
    fresh.options.then(
      () => (fresh.expires = Math.min(fresh.expires, this.fromPlugin?.renewAt ?? Infinity)),
      () => (fresh.expires = 0),
    );
    return (this.credentials = fresh);
  }

  /** Picks up rotated credentials, but never follows an edited file to another cluster. */
  private reloadConfig(): void {
    if (this.choice instanceof KubeConfig) return;
    let config: KubeConfig;
    try {
      config = loadKubeConfig({ ...this.choice, context: this.name });
    } catch {
      // The file may be half written, or gone. What was read before may still work.
      return;
    }
    const isSameServer = config.getCurrentCluster()?.server === this.config.getCurrentCluster()?.server;
    if (!isSameServer || entriesOf(config) === this.entries) return;
    [this.config, this.entries, this.fromPlugin] = [config, entriesOf(config), undefined];
  }

  private async pluginSecrets(user: Account, cluster: Cluster): Promise<Partial<Account> | undefined> {
    if (!user.exec || user.token) return undefined;
    if (this.fromPlugin && this.fromPlugin.renewAt > Date.now()) return this.fromPlugin.secrets;
    const issued = await runExecPlugin(user.exec, cluster);
    const secrets = {
      token: issued.token,
      certData: base64(issued.clientCertificateData) ?? user.certData,
      keyData: base64(issued.clientKeyData) ?? user.keyData,
    };
    const lifetime = Date.parse(issued.expirationTimestamp ?? '') - Date.now();
    // Without an expiry, or with one that our clock has passed, it serves until it is refused.
    const renewAt =
      lifetime > 0 ? Date.now() + Math.max(lifetime / 2, lifetime - EARLY_RENEWAL_MS) : Infinity;
    this.fromPlugin = { secrets, renewAt };
    return secrets;
  }

  /** The kubeconfig, with a token file or a plugin replaced by what it yields. */
  private async resolvedConfig(): Promise<KubeConfig> {
    const cluster = this.config.getCurrentCluster();
    const user: Account | null = this.config.getCurrentUser();
    if (!cluster || !user) return this.config;
    // A pod's service account takes the form of an auth provider, which would cache a refused token.
    const provider = user.authProvider as { config?: { tokenFile?: string } } | undefined;
    const tokenFile = user.tokenFile ?? provider?.config?.tokenFile;
    const secrets = tokenFile
      ? { token: (await readFile(tokenFile, 'utf8')).trim() }
      : await this.pluginSecrets(user, cluster);
    if (!secrets) return this.config;
    const config = new KubeConfig();
    config.loadFromClusterAndUser(cluster, { ...user, ...secrets, exec: undefined, authProvider: undefined });
    return config;
  }

  private async fetchCredentials(): Promise<https.RequestOptions> {
    this.reloadConfig();
    const options: https.RequestOptions = { headers: {} };
    await (await this.resolvedConfig()).applyToHTTPSOptions(options);
    const certificates = [options.ca, options.cert].map(String).join();
    if (this.pool?.certificates !== certificates) {
      // The old agent's connections finish their requests, and the server closes them when idle.
      this.pool = { agent: Object.assign(options.agent as http.Agent, { keepAlive: true }), certificates };
    }
    return { ...options, agent: this.pool.agent };
  }
}
