import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { join } from 'node:path';

/**
 * A loopback proxy in front of the lab's real API server. `intercept` may delay a request by
 * returning a promise, or answer it with a status code of its own.
 */
export async function startProxy(lab) {
  const agent = new https.Agent({ keepAlive: true, ca: readFileSync(lab.cluster.certificateFile) });
  const proxy = { intercept: undefined, requests: [] };
  const server = http.createServer(async (request, response) => {
    const { method, url, headers } = request;
    const seen = { method, url, response };
    proxy.requests.push(seen);
    const status = await proxy.intercept?.(seen);
    if (status) return response.writeHead(status).end(JSON.stringify({ message: 'injected by the test' }));
    const upstream = https.request(lab.cluster.server + seen.url, { agent, method, headers }, (answer) => {
      seen.status = answer.statusCode;
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on('data', (chunk) => seen.silenced || response.write(chunk));
      answer.on('end', () => seen.silenced || response.end()).on('error', () => response.destroy());
    });
    upstream.on('error', () => response.destroy());
    response.on('close', () => response.writableFinished || upstream.destroy());
    request.pipe(upstream);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const config = JSON.parse(readFileSync(lab.cluster.kubeconfig, 'utf8'));
  config.clusters[0].cluster = {
    server: `http://127.0.0.1:${server.address().port}`,
    'insecure-skip-tls-verify': true,
  };
  const kubeconfig = join(lab.folder, 'proxy.kubeconfig');
  writeFileSync(kubeconfig, JSON.stringify(config));
  const stop = () => {
    server.close().closeAllConnections();
    agent.destroy();
  };
  return Object.assign(proxy, { kubeconfig, stop });
}
