// A failed `toMatchObject({ code: 0 })` shows only the code. This adds what the test's last command said.
import { TestEnvironment } from 'jest-environment-node';

export default class extends TestEnvironment {
  handleTestEvent({ name, error }) {
    const { lastCommand } = this.global;
    if (name === 'test_start') this.global.lastCommand = undefined;
    if (name !== 'test_fn_failure' || !lastCommand || typeof error?.stack !== 'string') return;
    const { args, code, stdout, stderr } = lastCommand;
    const said = `The last command, ${args.join(' ')}, ended with ${code}:\n${(stdout + stderr).slice(-2000)}`;
    error.stack = `${said}\n${error.stack}`;
  }
}
