import type * as k8s from '@kubernetes/client-node';
import type { KubeObject, Stored } from '../api/kubernetes.ts';

export interface Resource<T = KubeObject> {
  group: string;
  version: string;
  plural: string;
  /** Never set: it carries the type of the objects. */
  type?: T;
}

function resource<Model>(group: string, plural: string): Resource<Stored<Model>> {
  return { group, version: 'v1', plural };
}

export const NODES = resource<k8s.V1Node>('', 'nodes');
export const PODS = resource<k8s.V1Pod>('', 'pods');
export const NAMESPACES = resource<k8s.V1Namespace>('', 'namespaces');
export const CONFIG_MAPS = resource<k8s.V1ConfigMap>('', 'configmaps');
export const SECRETS = resource<k8s.V1Secret>('', 'secrets');
export const SERVICES = resource<k8s.V1Service>('', 'services');
export const ENDPOINT_SLICES = resource<k8s.V1EndpointSlice>('discovery.k8s.io', 'endpointslices');
export const SERVICE_ACCOUNTS = resource<k8s.V1ServiceAccount>('', 'serviceaccounts');
export const CLAIMS = resource<k8s.V1PersistentVolumeClaim>('', 'persistentvolumeclaims');
export const VOLUMES = resource<k8s.V1PersistentVolume>('', 'persistentvolumes');
export const DEPLOYMENTS = resource<k8s.V1Deployment>('apps', 'deployments');
export const EVENTS = resource<k8s.CoreV1Event>('', 'events');
export const JOBS = resource<k8s.V1Job>('batch', 'jobs');
export const CRON_JOBS = resource<k8s.V1CronJob>('batch', 'cronjobs');
export const AUTOSCALERS = {
  ...resource<k8s.V2HorizontalPodAutoscaler>('autoscaling', 'horizontalpodautoscalers'),
  version: 'v2',
};
export const CRDS = resource<k8s.V1CustomResourceDefinition>(
  'apiextensions.k8s.io',
  'customresourcedefinitions',
);
export const BUDGETS = resource<k8s.V1PodDisruptionBudget>('policy', 'poddisruptionbudgets');
export const VOLUME_ATTACHMENTS = resource<k8s.V1VolumeAttachment>('storage.k8s.io', 'volumeattachments');
export const ACCESS_REVIEWS = resource<k8s.V1SelfSubjectAccessReview>(
  'authorization.k8s.io',
  'selfsubjectaccessreviews',
);

/** `pods/eviction`, `deployments.apps/scale`: as `kubectl auth can-i` takes it. */
export function resourceText({ group, plural }: Resource<unknown>, subresource?: string): string {
  return `${plural}${group && `.${group}`}${subresource ? `/${subresource}` : ''}`;
}
