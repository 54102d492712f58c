import type { Outline } from './outline.ts';

const MOST_ROWS = 20;

/** For a kind that has a line for each member cluster. */
export function clusterRows(
  clusters: { name: string; state: string }[],
  heading: string,
): Omit<Outline, 'progress'> {
  const rows = clusters.slice(0, MOST_ROWS).map(({ name, state }) => [name, state]);
  return {
    working: [],
    failed: [],
    lines: rows.map((row) => row.join(': ')),
    table: () => [['Cluster', heading], ...rows],
  };
}
