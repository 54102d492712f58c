import type { Level } from 'pino';
import type { ClusterChoice } from '../kube/config.ts';
import { EXIT, type ExitCode, interruption, whenAborted } from './exit.ts';
import { connect, temporalSettings } from './temporal.ts';

export interface WorkerCommandOptions extends ClusterChoice {
  taskQueue: string;
  logLevel: Level;
}

export async function runWorker(options: WorkerCommandOptions): Promise<ExitCode> {
  const layer = await import('../worker/index.ts');
  const kube = layer.connectToCluster(options);
  const settings = temporalSettings();
  const temporal = await connect(settings);
  const hub = await layer.identifyHub(kube);
  const log = layer.startLogging(options.logLevel);
  const stopping = interruption('');
  const worker = await layer.startWorker({
    ...settings,
    kube,
    hub,
    temporal,
    taskQueue: options.taskQueue,
    isLocal: false,
    log,
  });
  await Promise.race([worker.ended, whenAborted(stopping).catch(() => undefined)]);
  log.info('worker stopping');
  await worker.stop();
  log.info('worker stopped');
  return EXIT.done;
}
