import { fileURLToPath } from 'node:url';
import type { Client } from '@temporalio/client';
import { NativeConnection, type NativeConnectionOptions, Runtime, Worker } from '@temporalio/worker';
import { HEARTBEAT_INTERVAL_MS } from '../activities/bind.ts';
import { createActivities } from '../activities/index.ts';
import type { Services } from '../activities/scope.ts';
import { Watches } from '../activities/watches.ts';
import type { Hub } from '../api/ids.ts';
import type { KubeClient } from '../kube/client.ts';
import { MOST_IN_PROGRESS } from '../rules/nodes/selection.ts';
import { type BridgeOptions, startBridge } from './bridge.ts';
import { sampleGate } from './gate-metrics.ts';
import { claimTaskQueue, identifyInstallation } from './identity.ts';
import { recordMilestones } from './milestones.ts';
import { recordRequests } from './requests.ts';

const BUNDLE = fileURLToPath(new URL('../../dist/workflows.bundle.js', import.meta.url));

export interface WorkerOptions extends BridgeOptions {
  kube: KubeClient;
  hub: Hub;
  temporal: Client;
  connectionOptions: NativeConnectionOptions & { address: string };
  taskQueue: string;
  /** Without an exporter, the gauges that cost queries are not kept. */
  exportsMetrics?: boolean;
}

export interface RunningWorker {
  /** Rejects if the worker fails. */
  ended: Promise<void>;
  /** Interrupts its activities, which other workers then take up. */
  stop: () => Promise<void>;
}

export async function startWorker(options: WorkerOptions): Promise<RunningWorker> {
  const { kube, hub, temporal, connectionOptions, taskQueue, log } = options;
  const installation = await identifyInstallation(temporal, connectionOptions.address, options.isLocal);
  await claimTaskQueue(temporal, taskQueue, hub);

  const meter = Runtime.instance().metricMeter;
  const watches = new Watches(kube);
  const services: Services = { kube, watches, temporal, installation, taskQueue, budgetTurns: new Map() };
  const connection = await NativeConnection.connect(connectionOptions);
  const worker = await Worker.create({
    connection,
    namespace: temporal.options.namespace,
    taskQueue,
    workflowBundle: { codePath: BUNDLE },
    activities: createActivities(services),
    interceptors: { activity: [recordMilestones(log, meter)] },
    // A node in progress has one wait at most, so the rest are always there for writes and clean-up.
    maxConcurrentActivityTaskExecutions: MOST_IN_PROGRESS + 100,
    maxCachedWorkflows: MOST_IN_PROGRESS + 100,
    maxHeartbeatThrottleInterval: HEARTBEAT_INTERVAL_MS,
    // How long a lost worker keeps its workflows from the others.
    stickyQueueScheduleToStartTimeout: '2s',
    shutdownForceTime: '25s',
  });
  const stops = [recordRequests(kube.connection, log, meter), startBridge(services, options)];
  if (options.exportsMetrics) stops.push(sampleGate(services, meter));
  const ended = worker.run().finally(async () => {
    for (const stop of stops) stop();
    watches.stop();
    await connection.close();
  });
  log.info(
    { cluster: hub.name, server: hub.server, temporal: connectionOptions.address, taskQueue },
    'worker ready',
  );
  return {
    ended,
    stop: () => {
      if (worker.getState() === 'RUNNING') worker.shutdown();
      return ended;
    },
  };
}
