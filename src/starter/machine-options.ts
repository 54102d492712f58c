// The worker's settings for machines. A `--local` command takes them too, since it runs a worker.
import { type Command, InvalidArgumentError } from 'commander';
import type { MachineOptions } from '../worker/worker.ts';

function addUrl(url: string, urls: string[] = []): string[] {
  if (/^https?:\/\/[^?#@]+$/.test(url) && URL.canParse(url)) return [...urls, url];
  throw new InvalidArgumentError(
    'Give the start of an http or https URL, such as https://machines.example.com/v1.',
  );
}

function addGroup(group: string, groups: string[] = []): string[] {
  if (/^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$/.test(group)) return [...groups, group];
  throw new InvalidArgumentError('Give a group that starts with system:bootstrappers:');
}

export function addMachineOptions(command: Command, when: string): Command {
  return command
    .option('--target-kubeconfig <file>', `the cluster that machines join, if it is another${when}`)
    .option('--allow-provider-url <prefix>', `let Webhook classes call this; repeatable${when}`, addUrl)
    .option(
      '--bootstrap-token-group <group>',
      `an extra group for bootstrap tokens; repeatable${when}`,
      addGroup,
    );
}

/** As they were given. */
export function machineFlags({
  targetKubeconfig,
  allowProviderUrl = [],
  bootstrapTokenGroup = [],
}: MachineOptions): string[] {
  return [
    ...(targetKubeconfig ? ['--target-kubeconfig', targetKubeconfig] : []),
    ...allowProviderUrl.flatMap((url) => ['--allow-provider-url', url]),
    ...bootstrapTokenGroup.flatMap((group) => ['--bootstrap-token-group', group]),
  ];
}
