// Writes to other projects' objects, whose admission rules may have their own say.
import pLimit from 'p-limit';
import { KIND } from '../api/pivot/names.ts';
import type { KubeClient } from '../kube/client.ts';
import { ApiError, hasStatus } from '../kube/errors.ts';
import { type Address, addressText } from '../rules/foreign.ts';
import { refusal, Trouble } from './failures.ts';

const PARALLEL_WRITES = 16;

/** The API server will not take the write as it is. */
export class Denial extends Trouble {}

function isDenial(error: unknown): boolean {
  return hasStatus(error, 400, 403, 413, 422) && !error.lacksPermission;
}

/** BYOH's webhook lets only a host's own agent, or the provider, write a ByoHost. */
function asAgent(kube: KubeClient, { name }: Address): KubeClient {
  return kube.with({
    headers: { 'impersonate-user': `byoh:host:${name}`, 'impersonate-group': 'byoh:hosts' },
  });
}

/** Names the object in whatever goes wrong, except for what callers handle: 404 and 409. */
export async function write<T>(
  kube: KubeClient,
  address: Address,
  request: (kube: KubeClient) => Promise<T>,
): Promise<T> {
  try {
    return await request(kube).catch((error: unknown) => {
      if (address.kind !== KIND.byoHost || !isDenial(error)) throw error;
      return request(asAgent(kube, address)).catch((second: unknown) => {
        throw hasStatus(second, 403) && second.lacksPermission ? error : second;
      });
    });
  } catch (error) {
    const isSecret = address.kind === KIND.secret;
    // A webhook that fails, and does not deny, may quote what it was sent too.
    if (!(error instanceof ApiError && (isDenial(error) || (isSecret && error.status === 500)))) throw error;
    const why = isSecret ? 'The reason is withheld, since it may quote the Secret' : error.serverMessage;
    const message = `was refused by ${kube.connection.server} (HTTP ${error.status}). ${why}`;
    throw new (isDenial(error) ? Denial : Trouble)({
      object: addressText(address),
      reason: 'Retrying',
      message,
    });
  }
}

/** Before the commit, it is better to undo the move than to hold the cluster paused for a denial. */
export function failingOnDenial<T>(work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw error instanceof Denial ? refusal(`${error.message}.`) : error;
  });
}

/** After a failure it starts no more, and ends only when every write has: an undo must not race one. */
export async function inParallel<T>(items: T[], work: (item: T) => Promise<unknown>): Promise<void> {
  const errors: unknown[] = [];
  await pLimit(PARALLEL_WRITES).map(items, async (item) => {
    if (errors.length === 0) await work(item).catch((error: unknown) => errors.push(error));
  });
  if (errors.length > 0) throw errors[0];
}
