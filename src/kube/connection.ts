import http from 'node:http';
import https from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node';
import { type ClusterChoice, loadKubeConfig } from './config.ts';
import { ConnectionError } from './errors.ts';

const CREDENTIALS_LIFETIME_MS = 30_000;

export interface HttpRequest {
  method: string;
  path: string;
  contentType?: string;
  body?: string;
  signal: AbortSignal;
}

/**
 * Kept-alive connections to one API server. client-node supplies the credentials, but its own
 * requests pay for a TLS handshake each, and its models drop fields that they do not know.
 */
export class Connection {
  readonly server: string;
  readonly name: string;
  private config: KubeConfig;
  private credentials?: { options: Promise<https.RequestOptions>; expires: number };
  private pool?: { agent: http.Agent; certificates: string };

  constructor(private readonly choice: ClusterChoice) {
    this.config = loadKubeConfig(choice);
    this.server = (this.config.getCurrentCluster()?.server ?? '').replace(/\/$/, '');
    this.name = this.config.currentContext;
  }

  async send(request: HttpRequest): Promise<http.IncomingMessage> {
    try {
      const response = await this.sendOnce(request);
      if (response.statusCode !== 401) return response;
      response.resume();
      this.reloadCredentials();
      return await this.sendOnce(request);
    } catch (error) {
      throw new ConnectionError(this.server, request.signal.aborted ? request.signal.reason : error);
    }
  }

  close(): void {
    this.pool?.agent.destroy();
  }

  private async sendOnce({
    method,
    path,
    contentType,
    body,
    signal,
  }: HttpRequest): Promise<http.IncomingMessage> {
    const options = await this.currentCredentials(signal);
    const headers = {
      ...options.headers,
      accept: 'application/json',
      'user-agent': 'theseus',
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

  /** Picks up a rotated token, but never follows an edited file to another cluster. */
  private reloadCredentials(): void {
    const config = loadKubeConfig({ ...this.choice, context: this.name });
    if (config.getCurrentCluster()?.server === this.config.getCurrentCluster()?.server) this.config = config;
    this.credentials = undefined;
  }

  /** Concurrent requests share one refresh, so an exec plugin runs once; a hung one is given up on. */
  private currentCredentials(signal: AbortSignal): Promise<https.RequestOptions> {
    if (!this.credentials || this.credentials.expires < Date.now()) {
      const options = this.fetchCredentials();
      this.credentials = { options, expires: Date.now() + CREDENTIALS_LIFETIME_MS };
      options.catch(() => (this.credentials = undefined));
    }
    const { options } = this.credentials;
    return new Promise((resolve, reject) => {
      const giveUp = (): void => reject(new Error('gave up waiting for credentials'));
      signal.addEventListener('abort', giveUp, { once: true });
      options.then(resolve, reject).finally(() => signal.removeEventListener('abort', giveUp));
    });
  }

  private async fetchCredentials(): Promise<https.RequestOptions> {
    const options: https.RequestOptions = { headers: {} };
    await this.config.applyToHTTPSOptions(options);
    const certificates = [options.ca, options.cert].map(String).join();
    if (this.pool?.certificates !== certificates) {
      // The old agent's connections finish their requests, and the server closes them when idle.
      this.pool = { agent: Object.assign(options.agent as http.Agent, { keepAlive: true }), certificates };
    }
    return { ...options, agent: this.pool.agent };
  }
}
