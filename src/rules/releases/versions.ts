// Version ranges as Shipper reads them, which is as Masterminds' semver 1.4 does.
import semver from 'semver';

const TERM = /(!=|>=|=>|<=|=<|~>|[=<>~^])?\s*(v?[\dxX*][^\s,|]*)/g;
const SPELLINGS: Record<string, string> = { '=>': '>=', '=<': '<=', '~>': '~' };

function meets(version: semver.SemVer, operator = '', bound = ''): boolean {
  if (operator === '!=') return version.prerelease.length === 0 && !semver.satisfies(version, bound);
  // A range that names a prerelease lets in any. Unlike npm's, its caret keeps only the major version, even 0.
  const options = { includePrerelease: bound.includes('-') };
  const range =
    operator === '^'
      ? `>=${bound} <${Number(/\d+/.exec(bound)?.[0]) + 1}.0.0-0`
      : (SPELLINGS[operator] ?? operator) + bound;
  return semver.satisfies(version, range, options);
}

/** The highest of `available` in the range. An empty range takes any but a prerelease. */
export function highestIn(available: string[], range = ''): string | undefined {
  if (available.includes(range)) return range;
  const options = (range.trim() || '*').replace(/(\S+)\s+-\s+(\S+)/g, '>=$1,<=$2').split('||');
  const isIn = (version: semver.SemVer): boolean =>
    options.some((option) => {
      const terms = [...option.matchAll(TERM)];
      const isWellFormed = terms.length > 0 && /^[\s,]*$/.test(option.replace(TERM, ''));
      return isWellFormed && terms.every(([, operator, bound]) => meets(version, operator, bound));
    });
  return available
    .flatMap((text) => {
      const version = semver.coerce(text, { includePrerelease: true });
      return version && isIn(version) ? { text, version } : [];
    })
    .sort((a, b) => b.version.compare(a.version))[0]?.text;
}
