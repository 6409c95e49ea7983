import type { StatusError } from '../../../client/status-error.ts';
import { formatPaths } from '../../../kube/manifest/apply/field-set.ts';
import { managerId, type FieldManager } from '../../../kube/manifest/apply/managers.ts';
import type { Conflict } from '../../../kube/manifest/apply/ownership.ts';
import { statusError } from '../../refusals.ts';

/** The refusal of an apply that would change fields which others own, in kube-apiserver's words. */
export function applyConflict(conflicts: readonly Conflict[]): StatusError {
  const owners = conflicts
    .toSorted((a, b) => (managerId(a.owner) < managerId(b.owner) ? -1 : 1))
    .map(({ owner, fields }) => ({ name: describeManager(owner), paths: formatPaths(fields) }));
  const causes = owners.flatMap(({ name, paths }) =>
    paths.map((field) => ({ reason: 'FieldManagerConflict', message: `conflict with ${name}`, field })),
  );
  const lines = owners.flatMap(({ name, paths }) => [`conflicts with ${name}:`, ...paths.map((path) => `- ${path}`)]);
  const [first] = causes;
  const summary =
    first && causes.length === 1
      ? `1 conflict: ${first.message}: ${first.field}`
      : `${causes.length} conflicts: ${lines.join('\n')}`;
  return statusError(409, 'Conflict', `Apply failed with ${summary}`, { causes });
}

function describeManager({ manager = '', operation, apiVersion, subresource }: FieldManager): string {
  const through = subresource ? ` with subresource "${subresource}"` : '';
  return `${JSON.stringify(manager)}${through}${operation === 'Update' ? ` using ${apiVersion}` : ''}`;
}
