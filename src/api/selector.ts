import { z } from 'zod';
import { fields, labelKey, labelValue } from './fields.ts';

const requirement = fields({
  key: labelKey,
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
  values: z.array(labelValue).optional(),
}).superRefine(({ operator, values = [] }, context) => {
  const takesValues = operator === 'In' || operator === 'NotIn';
  if (takesValues === values.length > 0) return;
  const message = takesValues
    ? `needs at least one value with ${operator}`
    : `must be empty with ${operator}`;
  context.addIssue({ code: 'custom', path: ['values'], message });
});

export const labelSelectorShape = {
  matchLabels: z.record(labelKey, labelValue).optional(),
  matchExpressions: z.array(requirement).optional(),
};
