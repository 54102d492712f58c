import { spawn } from 'node:child_process';
import { CLI } from '../../src/lab/lab.ts';
import { eventually } from './eventually.ts';

/** Starts a program. Awaiting the result waits for its end; before that, it can be watched and signalled. */
export function command(program, args, { input = '', ...options } = {}) {
  const child = spawn(program, args, { timeout: 240_000, killSignal: 'SIGKILL', ...options });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'])
    child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  child.stdin.on('error', () => {}).end(input);
  const ended = new Promise((resolve) => child.on('close', (code) => resolve({ code, ...output })));
  // For `environment.js`.
  void ended.then((result) => (globalThis.lastCommand = { args, ...result }));
  const says = (text) => eventually(() => expect(output.stdout + output.stderr).toMatch(text), 120_000);
  return Object.assign(ended, { child, output, says });
}

export function theseus(args, options) {
  return command(process.execPath, [CLI, ...args], options);
}
