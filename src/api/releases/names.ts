// Shipper's labels and annotations, and ours for releases.
import { WAVES_ANNOTATION } from '../metadata.ts';

const SHIPPER = 'shipper.booking.com';

export const LABEL = {
  app: 'shipper-app',
  release: 'shipper-release',
  hash: 'shipper-release-hash',
  traffic: 'shipper-traffic-status',
  ownedBy: 'shipper-owned-by',
  balancer: 'shipper-lb',
  helmWorkaround: 'enable-helm-release-workaround',
} as const;

export const ANNOTATION = {
  highestGeneration: `${SHIPPER}/app.highestObservedGeneration`,
  chartName: `${SHIPPER}/app.chart.name`,
  rawVersion: `${SHIPPER}/app.chart.version.raw`,
  resolvedVersion: `${SHIPPER}/app.chart.version.resolved`,
  generation: `${SHIPPER}/release.generation`,
  iteration: `${SHIPPER}/release.template.iteration`,
  clusters: `${SHIPPER}/release.clusters`,
  waves: WAVES_ANNOTATION,
  soak: 'theseus.dev/soak',
  stepTimeout: 'theseus.dev/step-timeout',
  checkQuery: 'theseus.dev/check-query',
  checkWorkflow: 'theseus.dev/check-workflow',
  checkTaskQueue: 'theseus.dev/check-task-queue',
} as const;

export const RELEASE_FINALIZER = 'theseus.dev/releases';

/** Helm takes 53 characters for the name of a Release, which adds a hash and an iteration. */
export const LONGEST_NAME = 40;
