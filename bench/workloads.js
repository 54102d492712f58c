import { numbered } from '../dist/lab/fleet.js';

const apps = (count, replicas, budget) => numbered('app', count).map((name) => ({ name, replicas, budget }));

// The development server has one shard, which by default looks for new tasks only 20 times a second.
export const FAST_TEMPORAL = ['--dynamic-config-value', 'history.transferProcessorMaxPollRPS=1000'];

export const WORKLOADS = {
  budgets: {
    title: '6 nodes, 6 apps x 12, budgets of 1',
    nodes: 6,
    apps: apps(6, 12, { maxUnavailable: 1 }),
  },
  bulk: { title: '3 nodes, 10 apps x 30, no budgets', nodes: 3, apps: apps(10, 30) },
};
