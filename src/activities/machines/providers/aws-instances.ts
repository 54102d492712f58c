// Reads and terminates EC2 instances.
import type { DescribeInstancesRequest, Instance as Ec2Instance } from '@aws-sdk/client-ec2';
import { parseAwsID } from '../../../rules/machines/provider-id.ts';
import { type Access, call, unless } from './aws-client.ts';
import { ProviderError } from './provider.ts';

const NOT_FOUND = 'InvalidInstanceID.NotFound';

export const tagOf = (instance: Ec2Instance, key: string): string | undefined =>
  instance.Tags?.find(({ Key }) => Key === key)?.Value;

export const isTerminated = ({ State }: Ec2Instance): boolean => State?.Name === 'terminated';

export const isEnding = (instance: Ec2Instance): boolean =>
  isTerminated(instance) || instance.State?.Name === 'shutting-down';

export function locate(providerID: string): { region: string; instanceID: string } {
  const place = parseAwsID(providerID);
  if (place) return place;
  throw new ProviderError(
    'InvalidArgument',
    `"${providerID}" is not of the form aws:///<zone>/<instance id>.`,
  );
}

/** A page may be empty and still have a next one. */
async function describe(access: Access, request: DescribeInstancesRequest): Promise<Ec2Instance[]> {
  const instances: Ec2Instance[] = [];
  let NextToken: string | undefined;
  do {
    const page = await call(access, 'DescribeInstances', (ec2, options) =>
      ec2.describeInstances({ ...request, NextToken }, options),
    );
    instances.push(...(page.Reservations ?? []).flatMap(({ Instances = [] }) => Instances));
    NextToken = page.NextToken === NextToken ? undefined : page.NextToken;
  } while (NextToken);
  return instances;
}

/** Oldest first, terminated ones included. */
export async function withTag(access: Access, key: string, value: string): Promise<Ec2Instance[]> {
  const found = await describe(access, {
    Filters: [{ Name: `tag:${key}`, Values: [value] }],
    MaxResults: 1000,
  });
  // A filter takes * and ? for wildcards.
  return found
    .filter((instance) => tagOf(instance, key) === value)
    .sort((a, b) => Number(a.LaunchTime) - Number(b.LaunchTime));
}

/** Nothing for an instance that is long gone, and also for one so new that EC2 does not show it yet. */
export async function withID(access: Access, instanceID: string): Promise<Ec2Instance | undefined> {
  return (await unless(describe(access, { InstanceIds: [instanceID] }), NOT_FOUND))?.[0];
}

/** Whether EC2 knew the instance. */
export async function terminate(access: Access, instanceID: string): Promise<boolean> {
  const request = call(access, 'TerminateInstances', (ec2, options) =>
    ec2.terminateInstances({ InstanceIds: [instanceID] }, options),
  );
  return (await unless(request, NOT_FOUND)) !== undefined;
}
