import { type Command, Option } from 'commander';
import type { Level } from 'pino';
import { DURATION_HINT, parseDuration } from '../api/duration.ts';
import { UsageError } from '../api/errors.ts';
import type { ClusterChoice } from '../kube/config.ts';
import { EXIT, type ExitCode, interruption, whenAborted } from './exit.ts';
import { connect, temporalSettings } from './temporal.ts';

export interface WorkerCommandOptions extends ClusterChoice {
  taskQueue: string;
  logLevel: Level;
  retention: string;
}

export function addWorkerOptions(command: Command): Command {
  return command
    .addOption(
      new Option('--log-level <level>', 'least level to log')
        .choices(['debug', 'info', 'warn', 'error'])
        .default('info'),
    )
    .option('--retention <duration>', 'how long finished objects stay in the cluster', '48h');
}

export async function runWorker(options: WorkerCommandOptions): Promise<ExitCode> {
  const retentionMs = parseDuration(options.retention);
  if (retentionMs === undefined) throw new UsageError(`--retention ${DURATION_HINT}.`);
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
    retentionMs,
    log,
  });
  await Promise.race([worker.ended, whenAborted(stopping).catch(() => undefined)]);
  log.info('worker stopping');
  await worker.stop();
  log.info('worker stopped');
  return EXIT.done;
}
