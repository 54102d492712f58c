import { unless } from '../../src/kube/errors.ts';
import { eventually } from './eventually.ts';

const admission = (plural) => ({ group: 'admissionregistration.k8s.io', version: 'v1', plural });

/** Has the API server deny, in one namespace, what fails `validation`. It resolves, with how to lift that, once `probe` is denied. */
export async function deny(kube, { name, namespace, rule, validation = { expression: 'false' }, probe }) {
  const matchConstraints = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    resourceRules: [{ apiGroups: ['*'], apiVersions: ['*'], ...rule }],
  };
  const bindings = admission('validatingadmissionpolicybindings');
  const create = (resource, spec) => kube.create(resource, {}, { metadata: { name }, spec });
  await create(admission('validatingadmissionpolicies'), { matchConstraints, validations: [validation] });
  await create(bindings, { policyName: name, validationActions: ['Deny'] });
  await eventually(() => expect(probe()).rejects.toThrow(/ValidatingAdmissionPolicy/));
  return () => unless(kube.delete(bindings, { name }), 404);
}
