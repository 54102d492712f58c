import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { submit } from '../activities/actors.ts';
import { UsageError } from '../api/errors.ts';
import { actorId } from '../api/ids.ts';
import { type ObjectRef, refOf, refText } from '../api/kinds.ts';
import type { ManagedObject, Manifest } from '../api/manifest.ts';
import { QUERY, type Verdict } from '../api/messages.ts';
import { type Named, named } from '../api/metadata.ts';
import { waitText } from '../rules/summary.ts';
import { EXIT, Exit, type ExitCode } from './exit.ts';
import { conclude, follow, printObjects } from './follow.ts';
import { readManifests } from './manifest-files.ts';
import { note, print } from './output.ts';
import { type CommonOptions, type Session, withSession } from './session.ts';
import { request } from './temporal.ts';

export interface ApplyOptions extends CommonOptions {
  filename: string[];
  wait?: boolean;
  again?: boolean;
}

const PATIENCE_MS = 5000;

function statusOf({ temporal, taskQueue }: Session, ref: ObjectRef): Promise<ManagedObject> {
  return temporal.workflow.getHandle(actorId(taskQueue, ref)).query(QUERY.status);
}

/** The actor answers once it has selected its nodes. If that takes long, says why. */
async function send(session: Session, manifest: Named<Manifest>, again: boolean): Promise<Verdict> {
  const ref = refOf(manifest);
  const answered = submit(session, ref, { manifest, again }, randomUUID());
  const verdict = await Promise.race([answered, delay(PATIENCE_MS, undefined, { ref: false })]);
  if (verdict) return verdict;
  const waits = (await statusOf(session, ref).catch(() => undefined))?.status.waitingFor ?? [];
  note(
    `${refText(ref)} is with Temporal, and has not started yet.`,
    ...waits.map((wait) => `  Waiting: ${waitText(wait)}`),
  );
  return answered;
}

export async function apply(options: ApplyOptions): Promise<ExitCode> {
  const again = options.again ?? false;
  const waits = options.wait ?? options.local;
  const read = await readManifests(options.filename);
  const lone = read.find(({ manifest }) => manifest.kind === 'NodeReplacement');
  if (lone)
    throw new UsageError(
      `${lone.place}: a NodeReplacement is made by a NodeRollout. Name the node in its spec.nodeNames.`,
    );
  const manifests = read.map(({ manifest }) => named(manifest));

  return withSession(options, async (session) => {
    note(`Cluster: ${session.hub.name} (${session.hub.server})`);
    // One manifest is checked as it starts. Of several, none may start if another would be refused.
    if (manifests.length > 1)
      await Promise.all(manifests.map((manifest) => request(session, 'TheseusCheck', { manifest, again })));
    for (const [index, manifest] of manifests.entries()) {
      const ref = refOf(manifest);
      if (read[index]?.manifest.metadata.generateName) {
        note(
          `${refText(ref)} is named by generateName, so each apply makes a new rollout, which drains its nodes again.`,
        );
      }
      await session.drive(ref);
      const { accepted, reason, badInput } = await send(session, manifest, again);
      if (!accepted)
        throw new Exit(badInput ? EXIT.badInput : EXIT.failed, `${refText(ref)} was refused: ${reason}`);
      (waits || options.output ? note : print)(`${refText(ref)}: ${reason}`);
    }
    const refs = manifests.map(refOf);
    if (waits)
      return conclude(
        session,
        await follow(
          session,
          refs.map((ref) => ({ ref, stopsForPerson: true })),
        ),
        options.output,
      );
    if (options.output)
      printObjects(await Promise.all(refs.map((ref) => statusOf(session, ref))), options.output);
    return EXIT.done;
  });
}
