import type { Permission } from '../../kube/access.ts';
import {
  BUDGETS,
  CLAIMS,
  CONFIG_MAPS,
  NODES,
  PODS,
  VOLUME_ATTACHMENTS,
  VOLUMES,
} from '../../kube/resources.ts';
import type { Strategy } from '../../api/nodes/strategy.ts';
import { SYSTEM_NAMESPACE } from '../namespace.ts';

const WATCH = ['list', 'watch'];

/** What a rollout is refused without, so that it never stops halfway for want of one. */
export function permissionsFor(strategy: Strategy): Permission[] {
  return [
    {
      resource: NODES,
      verbs: ['get', ...WATCH, 'patch', ...(strategy.afterDrain === 'Delete' ? ['delete'] : [])],
    },
    { resource: PODS, verbs: WATCH },
    { resource: PODS, subresource: 'eviction', verbs: ['create'] },
    { resource: BUDGETS, verbs: WATCH },
    { resource: VOLUME_ATTACHMENTS, verbs: WATCH },
    { resource: CLAIMS, verbs: ['get'] },
    { resource: VOLUMES, verbs: ['get'] },
    {
      resource: CONFIG_MAPS,
      namespace: SYSTEM_NAMESPACE,
      verbs: ['get', ...WATCH, 'create', 'patch', 'delete'],
    },
  ];
}
