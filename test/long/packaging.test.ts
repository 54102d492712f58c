import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { CLI } from '../../src/lab/lab.ts';
import { command } from '../support/command.ts';

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));
// `npm test` and git hooks leave variables that point back at the checkout.
const INHERITED = /^(npm_(package_|lifecycle_|config_(\w+_)?prefix$)|GIT_(DIR|INDEX_FILE|WORK_TREE)$)/;
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !INHERITED.test(name)));

let folder;
beforeEach(() => (folder = mkdtempSync(join(tmpdir(), 'theseus-test-'))));
afterEach(() => rmSync(folder, { recursive: true }));

async function run(cwd, program, ...args) {
  const result = await command(program, args, { cwd, env, timeout: 480_000 });
  if (result.code !== 0) throw new Error(`${program} ${args.join(' ')} failed:\n${result.stderr}`);
  return result.stdout;
}

async function installAndRunDemo(source) {
  const prefix = join(folder, 'prefix');
  mkdirSync(prefix);
  await run(folder, 'npm', 'install', '--global', `--prefix=${prefix}`, '--prefer-offline', source);
  expect(existsSync(join(prefix, 'lib/node_modules/theseus/node_modules/jest'))).toBe(false);
  return run(folder, join(prefix, 'bin', 'theseus'), 'demo');
}

test('installed from `npm pack`, the demo runs', async () => {
  const built = statSync(CLI).mtimeMs;
  const packed = await run(CHECKOUT, 'npm', 'pack', '--ignore-scripts', `--pack-destination=${folder}`);
  expect(statSync(CLI).mtimeMs).toBe(built);
  const tarball = join(folder, packed.trim().split('\n').at(-1));
  expect(await installAndRunDemo(tarball)).toContain('ok     each pod moved once');
});

test('installed from a git URL, the demo runs', async () => {
  const repository = join(folder, 'repository');
  const listed = await run(CHECKOUT, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of listed.split('\0').filter((name) => name && existsSync(join(CHECKOUT, name))))
    cpSync(join(CHECKOUT, file), join(repository, file));
  const settings = ['user.name=test', 'user.email=test@example.test', 'commit.gpgsign=false'];
  for (const args of [['init'], ['add', '--all'], ['commit', '--no-verify', '--message=Test']])
    await run(repository, 'git', ...settings.flatMap((setting) => ['-c', setting]), ...args);
  expect(await installAndRunDemo(`git+${pathToFileURL(repository)}`)).toContain('ok     each pod moved once');
});

test('the lock file names no download address', () => {
  expect(readFileSync(join(CHECKOUT, 'package-lock.json'), 'utf8')).not.toContain('"resolved"');
});
