import { AWS_REGION } from '../../api/machines/names.ts';

/**
 * Gardener writes a region and Kubernetes a zone, whose name starts with its region's: `us-east-1a`,
 * the local zone `us-west-2-lax-1a`, the wavelength zone `us-east-1-wl1-bos-wlz-1`.
 */
const AWS_ID = new RegExp(`^aws:///(${AWS_REGION})(?:[a-z]|(?:-[a-z\\d]+)+)?/(i-[\\da-f]+)$`);

/** Nothing for whatever is not an EC2 instance, such as a Fargate node. */
export function parseAwsID(providerID: string): { region: string; instanceID: string } | undefined {
  const [, region, instanceID] = AWS_ID.exec(providerID) ?? [];
  return region && instanceID ? { region, instanceID } : undefined;
}

export function isSameInstance(a: string, b: string): boolean {
  const instanceID = parseAwsID(a)?.instanceID;
  return a === b || (instanceID !== undefined && instanceID === parseAwsID(b)?.instanceID);
}

/** A kubelet may name its instance in a scheme of its own, such as `k3s://`, which then says nothing either way. */
export function areComparable(a: string, b: string): boolean {
  return a.split('://')[0] === b.split('://')[0];
}
