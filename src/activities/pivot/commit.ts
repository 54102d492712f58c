// The point of no return. Its record is in the target, which outlives the source.
import type { Move } from '../../api/pivot/coordination.ts';
import { timestampOf } from '../../api/status.ts';
import type { KubeClient } from '../../kube/client.ts';
import { retryOnConflict } from '../../kube/errors.ts';
import { CONFIG_MAPS } from '../../kube/resources.ts';
import { refusal } from '../failures.ts';
import { createConfigMap, SYSTEM_NAMESPACE } from '../namespace.ts';
import type { Scope } from '../scope.ts';
import { verify } from './copying.ts';
import { onSite, type Site } from './site.ts';
import { clusterText } from './survey.ts';
import { failingOnDenial } from './writes.ts';

type Decision = 'Committed' | 'Undone';

function recordOf({ id }: Move): { namespace: string; name: string } {
  return { namespace: SYSTEM_NAMESPACE, name: `move-${id}` };
}

/** The first decision on an attempt stands, and a commit stands for every later attempt too. */
function decide(kube: KubeClient, move: Move, wanted: Decision): Promise<Decision> {
  const place = recordOf(move);
  const data = {
    format: '1',
    state: wanted,
    attempt: `${move.attempt}`,
    cluster: clusterText(move),
    time: timestampOf(Date.now()),
  };
  return retryOnConflict(async () => {
    const record = await kube.find(CONFIG_MAPS, place);
    if (record?.data?.state === 'Committed') return 'Committed';
    if (Number(record?.data?.attempt) >= move.attempt) return 'Undone';
    if (!record) await createConfigMap(kube, place.name, data);
    else
      await kube.patch(CONFIG_MAPS, place, {
        metadata: { resourceVersion: record.metadata.resourceVersion },
        data,
      });
    return wanted;
  });
}

export async function isCommitted(site: Site): Promise<boolean> {
  const { kube } = await site.target();
  return (await kube.find(CONFIG_MAPS, recordOf(site.move)))?.data?.state === 'Committed';
}

/** It verifies first, however recently that was done: an approval or a pause may have come between. */
export function commitMove(scope: Scope, move: Move): Promise<string> {
  const work = async (site: Site): Promise<string> => {
    const verified = (await isCommitted(site)) ? 'The copies were verified.' : await verify(site);
    await site.advance({ stage: 'Committing' });
    if ((await decide((await site.target()).kube, move, 'Committed')) === 'Undone')
      throw refusal('The move has been given up.');
    return `${verified} The commit is recorded there, and the only way is forward.`;
  };
  return failingOnDenial(onSite(scope, move, work));
}

/** False if it is too late. Once it is true, no commit of this attempt can succeed. */
export function renounceCommit(scope: Scope, move: Move): Promise<boolean> {
  return onSite(scope, move, async (site) => {
    // While the journal is open no commit has been tried, so a target that is away need not hold the undo up.
    const wasOpen = site.journal.stage === 'Open' && site.journal.targetUID !== undefined;
    if (wasOpen && (await isCommitted(site).catch(() => false))) return false;
    await site.record(({ stage }) => (stage === 'Open' ? { stage: 'Undoing' } : undefined));
    if (site.journal.stage !== 'Committing') return true;
    if ((await decide((await site.target()).kube, move, 'Undone')) === 'Committed') return false;
    await site.record(() => ({ stage: 'Undoing' }));
    return true;
  });
}
