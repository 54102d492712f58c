import type { RolloutBlock } from '../api/blocks.ts';
import { type Metadata, OVERRIDE_ANNOTATION } from '../api/metadata.ts';
import type { Wait } from '../api/status.ts';
import type { ConditionChange } from './status.ts';
import { shorten, some } from './text.ts';

/** A stored block may be anything that its CRD let in. */
export interface Block {
  metadata: { namespace?: string; name: string };
  spec?: Partial<RolloutBlock['spec']>;
}

/** As `namespace/name`. */
export function overriddenBy({ annotations }: Pick<Metadata, 'annotations'>): string[] {
  return (annotations?.[OVERRIDE_ANNOTATION] ?? '')
    .split(',')
    .map((entry) => entry.trim())
    .filter(Boolean);
}

export function blockedCondition(blocks: Wait[]): ConditionChange {
  const message = some(blocks.map(({ object }) => object));
  return {
    type: 'Blocked',
    status: message ? 'True' : 'False',
    reason: message && 'RolloutsBlocked',
    message,
  };
}

/** One wait for each block that the object's annotation does not override. */
export function blockWaits(blocks: Block[], subject: Pick<Metadata, 'annotations'>): Wait[] {
  const overridden = overriddenBy(subject);
  return blocks.flatMap(({ metadata, spec }): Wait[] => {
    const key = `${metadata.namespace}/${metadata.name}`;
    if (overridden.includes(key)) return [];
    const why = `${shorten(String(spec?.message ?? 'no reason given'), 300)} (${spec?.author?.name ?? 'author unknown'})`;
    const message = `blocks rollouts: ${why}. To go on regardless, annotate the rollout ${OVERRIDE_ANNOTATION}=${key}`;
    return [{ object: `rolloutblock/${key}`, reason: 'RolloutBlocked', message }];
  });
}
