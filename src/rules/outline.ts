// What summaries, the Temporal UI and the CLI show of an object, whatever its kind.
import { isKept } from '../api/kinds.ts';
import type { ManagedObject } from '../api/manifest.ts';
import type { NamedReason } from '../api/status.ts';
import { machineOutline } from './machines/outline.ts';
import { nodeOutline } from './nodes/outline.ts';

export interface Outline {
  /** `2/5 nodes done` */
  progress: string;
  working: { name: string; step: string }[];
  failed: NamedReason[];
  /** A table of two columns, with its headings first. */
  table: () => string[][];
}

export function outlineOf(object: ManagedObject): Outline {
  return isKept(object) ? machineOutline(object) : nodeOutline(object);
}
