import type { Client } from '@temporalio/client';
import { SEARCH_ATTRIBUTES } from '../api/ids.ts';

/** Temporal refuses an attribute that is not registered, so workflows set only those that are. */
export async function registeredSearchAttributes(temporal: Client): Promise<string[]> {
  const { workflowService, options } = temporal;
  // Counting by an attribute needs no operator rights, and fails for an unknown one.
  const isRegistered = (name: string): Promise<boolean> =>
    workflowService.countWorkflowExecutions({ namespace: options.namespace, query: `${name} = "-"` }).then(
      () => true,
      () => false,
    );
  const names = Object.values(SEARCH_ATTRIBUTES);
  const found = await Promise.all(names.map(isRegistered));
  return names.filter((_, index) => found[index]);
}
