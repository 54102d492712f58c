import { parseDocument } from 'yaml';
import { type Profile, PROFILE, profileSchema } from '../../api/pivot/profile.ts';
import { check, problemsText } from '../../api/problems.ts';
import type { KubeClient } from '../../kube/client.ts';
import { CONFIG_MAPS } from '../../kube/resources.ts';
import { Trouble } from '../failures.ts';
import { SYSTEM_NAMESPACE } from '../namespace.ts';

export async function readProfile(kube: KubeClient): Promise<Profile> {
  const unusable = (message: string): Trouble =>
    new Trouble({ object: `configmap/${SYSTEM_NAMESPACE}/${PROFILE.name}`, reason: 'InputMissing', message });
  const stored = await kube.find(CONFIG_MAPS, { namespace: SYSTEM_NAMESPACE, name: PROFILE.name });
  const text = stored ? stored.data?.[PROFILE.key] : '';
  if (text === undefined) throw unusable(`has no key ${PROFILE.key}`);
  const document = parseDocument(text);
  if (document.errors[0]) throw unusable(`is not valid YAML: ${document.errors[0].message.split('\n')[0]}`);
  const checked = check(profileSchema, document.toJS() ?? {});
  if (checked.problems) throw unusable(`is invalid: ${problemsText(checked.problems)}`);
  return checked.value;
}
