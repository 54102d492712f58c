// Makes `npm install --global <git URL>` work. npm prepares its temporary clone with a second
// `npm install`, which inherits --global: it installs no dependencies there, and links the clone,
// which is about to be deleted, into the very place where the package is to be unpacked.
//
// package.json bundles one small dependency for the same reason. npm unpacks a package that has a
// bundle before its dependencies, which would otherwise be written to that place meanwhile.
import { execFileSync } from 'node:child_process';
import { lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

const { env } = process;
const isGlobal = env.npm_config_global === 'true' || env.npm_config_location === 'global';
const isTemporaryClone = env._PACOTE_NO_PREPARE_ !== undefined;

if (isGlobal && isTemporaryClone) {
  const place = join(env.npm_config_global_prefix, 'lib', 'node_modules', env.npm_package_name);
  const isLink = lstatSync(place, { throwIfNoEntry: false })?.isSymbolicLink();
  if (isLink && realpathSync(place) === realpathSync('.')) {
    unlinkSync(place);
    mkdirSync(place);
  }
  const here = ['--global=false', '--location=project', `--prefix=${process.cwd()}`];
  execFileSync('npm', ['ci', ...here, '--include=dev', '--ignore-scripts'], { stdio: ['ignore', 2, 2] });
}
