import { freePort } from '../../src/tools/temporal-server.ts';
import { theseus } from './command.ts';

/** Runs `theseus worker` with its probes and metrics on loopback, and keeps its exit code and log. */
export async function observedWorker(lab, args = [], env = {}) {
  const [health, metrics] = [await freePort(), await freePort()];
  const flags = [`--health-address=${health}`, `--metrics-address=${metrics}`];
  const run = theseus(['worker', ...flags, ...args], { env: { ...lab.env, ...env } });
  return {
    says: run.says,
    output: run.output,
    probe: async (path) => (await fetch(`http://127.0.0.1:${health}${path}`)).status,
    metrics: async () => (await fetch(`http://127.0.0.1:${metrics}/metrics`)).text(),
    lines: () =>
      run.output.stderr
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    async stop(signal = 'SIGTERM') {
      run.child.kill(signal);
      return (await run).code;
    },
  };
}

/** The sum of the series that have this name and these labels; undefined if there is none. */
export function metricIn(text, name, labels = {}) {
  const pairs = Object.entries(labels).map(([key, value]) => `${key}="${value}"`);
  const values = text
    .split('\n')
    .filter((line) => line.split(/[{ ]/)[0] === name && pairs.every((pair) => line.includes(pair)))
    .map((line) => Number(line.split(' ').at(-1)));
  return values.length > 0 ? values.reduce((sum, value) => sum + value) : undefined;
}
