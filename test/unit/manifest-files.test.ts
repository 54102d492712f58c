import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { UsageError } from '../../src/api/errors.ts';
import { readManifests } from '../../src/starter/manifest-files.ts';
import { rollout, times } from './builders.ts';

let folder;
beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), 'theseus-manifests-'));
});
afterEach(() => rm(folder, { recursive: true }));

async function read(files) {
  for (const [name, content] of Object.entries(files)) await writeFile(join(folder, name), content);
  return (await readManifests([folder])).map(({ manifest }) => manifest.metadata.name);
}

const called = (name) => JSON.stringify(rollout({ metadata: { name } }));
const documents = (count, make) => times(count, make).join('\n---\n');

test('the shipped example is valid', async () => {
  const example = fileURLToPath(new URL('../../examples/rollout.yaml', import.meta.url));
  expect(await readManifests([example])).toMatchObject([{ manifest: { kind: 'NodeRollout' } }]);
});

test('a folder gives its YAML and JSON files in order, without hidden or other files', async () => {
  const files = {
    'c.JSON': called('c'),
    'a.yaml': called('a'),
    'b.yml': called('b'),
    '.d.yaml': '[',
    'README.md': '[',
  };
  expect(await read(files)).toEqual(['a', 'b', 'c']);
});

test('a byte-order mark is ignored', async () => {
  expect(await read({ 'a.json': `\uFEFF${called('a')}` })).toEqual(['a']);
});

test('two manifests may share a generateName', async () => {
  const text = documents(2, () => JSON.stringify(rollout({ metadata: { generateName: 'roll-' } })));
  expect(await read({ 'a.yaml': text })).toHaveLength(2);
});

test.each([
  [
    'everything for the faults of some files',
    { 'a.yaml': called('a'), 'b.yaml': '1', 'c.yaml': '2' },
    /b.yaml:1:1: .*\n.*c.yaml:1:1: .*\nNothing was started.$/,
  ],
  [
    'one name in two files',
    { 'a.yaml': called('a'), 'b.yaml': called('a') },
    /b.yaml:1:1: noderollout\/a is also at .*a.yaml:1:1/,
  ],
  ['a folder without manifests', { 'a.yaml': '# later' }, /There is no manifest in/],
  [
    'UTF-16',
    { 'a.yaml': Buffer.from(`\uFEFF${called('a')}`, 'utf16le') },
    /a.yaml: it is not UTF-8. Save it as UTF-8/,
  ],
  ['an oversize file', { 'a.yaml': '#'.repeat(1024 * 1024 + 1) }, /a.yaml: it is larger than 1 MiB/],
  [
    'too many manifests',
    { 'a.yaml': documents(101, (index) => called(`r${index}`)) },
    /at most 100 manifests/,
  ],
  ['many faults with the first 20', { 'a.yaml': documents(25, String) }, /^(.*\n){20}… and 5 more.\n/],
])('refuses %s', async (_, files, message) => {
  const reading = read(files);
  await expect(reading).rejects.toThrow(message);
  await expect(reading).rejects.toBeInstanceOf(UsageError);
});

test('a missing file is named', async () => {
  await expect(readManifests([join(folder, 'gone.yaml')])).rejects.toThrow(
    /^Cannot read .*gone.yaml: .*no such file/,
  );
});
