import type { StatusError } from '../../../client/status-error.ts';
import { pathsOf } from '../../../kube/manifest/apply/field-set.ts';
import { idOf, type Manager } from '../../../kube/manifest/apply/managers.ts';
import type { Conflict } from '../../../kube/manifest/apply/ownership.ts';
import { statusError } from '../../refusals.ts';

/** The refusal of an apply that would change fields which others own, in kube-apiserver's words. */
export function applyConflict(conflicts: readonly Conflict[]): StatusError {
  const owners = conflicts
    .toSorted((a, b) => (idOf(a.owner) < idOf(b.owner) ? -1 : 1))
    .map(({ owner, fields }) => ({ name: describeManager(owner), paths: pathsOf(fields) }));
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

function describeManager({ manager = '', operation, apiVersion, subresource }: Manager): string {
  const through = subresource ? ` with subresource "${subresource}"` : '';
  return `${JSON.stringify(manager)}${through}${operation === 'Update' ? ` using ${apiVersion}` : ''}`;
}
