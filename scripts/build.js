import { execFileSync } from 'node:child_process';
import { chmodSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';

// Written last, so its age is the age of a whole build.
const BUNDLE = 'dist/workflows.bundle.js';

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const sources = readdirSync('src', { recursive: true }).map((file) => join('src', file));
const inputs = [...sources, 'package-lock.json', 'tsconfig.json', 'scripts/build.js'];

/**
 * Every workflow evaluates the bundle's modules anew, and building the manifests' schemas took most of
 * that time. A child validates nothing, so these modules are evaluated when they are first used.
 */
function withLazySchemas(config) {
  const options = {
    jsc: { target: 'es2022' },
    module: { type: 'commonjs', lazy: { patterns: ['/api/'] } },
  };
  const { loader } = config.module.rules.find(({ use }) => use?.loader?.includes('swc-loader')).use;
  config.module.rules.push({
    test: /\.js$/,
    include: resolve('dist'),
    type: 'javascript/auto',
    use: { loader, options },
  });
  return config;
}

if (!process.argv.includes('--if-stale') || inputs.some((file) => modified(file) > modified(BUNDLE))) {
  console.error('Building…');
  rmSync('dist', { recursive: true, force: true });
  // Types are checked by `npm run typecheck`, which takes several times as long as emitting.
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  execFileSync(process.execPath, [tsc, '--noCheck'], { stdio: 'inherit' });
  chmodSync('dist/starter/main.js', 0o755);

  const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
  const { code } = await bundleWorkflowCode({
    workflowsPath: resolve('dist/workflows/index.js'),
    workflowInterceptorModules: [resolve('dist/workflows/activations.js')],
    logger: new DefaultLogger('WARN'),
    preloadModules: [resolve('dist/workflows/stack-limit.js')],
    webpackConfigHook: withLazySchemas,
  });
  writeFileSync(BUNDLE, code);
}
