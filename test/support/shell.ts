import { mkdtempSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { CLI } from '../../src/lab/lab.ts';
import { findPrograms } from '../../src/tools/programs.ts';
import { command } from './command.ts';

/** An empty folder, and a shell in it whose `theseus` and `temporal` reach the lab. */
export async function openShell(lab) {
  const [bin, folder] = ['bin-', 'shell-'].map((prefix) => mkdtempSync(join(lab.folder, prefix)));
  symlinkSync(CLI, join(bin, 'theseus'));
  symlinkSync((await findPrograms(['temporal'], { pinned: true })).temporal, join(bin, 'temporal'));
  const PATH = [bin, lab.env.PATH].join(delimiter);
  const run = (script, env = {}) =>
    command('bash', ['-eo', 'pipefail', '-c', script], { cwd: folder, env: { ...lab.env, PATH, ...env } });
  return { folder, run };
}
