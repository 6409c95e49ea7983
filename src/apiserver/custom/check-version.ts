import { errorMessage } from '../../base/errors.ts';
import { parsePath } from '../../client/jsonpath.ts';
import type { Field, Format } from '../../kube/manifest/field.ts';
import type { CrdVersion } from './behaviour.ts';

const jsonPath: Format = (path) => {
  try {
    parsePath(path);
    return path.startsWith('.') ? undefined : 'must be a JSONPath starting with .';
  } catch (error) {
    return errorMessage(error);
  }
};

function pathUnder(...roots: string[]): Format {
  const pattern = new RegExp(`^\\.(${roots.join('|')})(\\.[^.[\\]]+)+$`);
  return (path) => (pattern.test(path) ? undefined : `should be a json path under .${roots.join(' or .')}`);
}

/** The parts of a CRD's version that the server must be able to follow: its columns, and its paths into objects. */
export function validateVersion(version: Field<CrdVersion>): void {
  for (const column of version.list('additionalPrinterColumns')) {
    column.at('name').require();
    column.at('type').requireOneOf(['boolean', 'date', 'integer', 'number', 'string']);
    column.at('jsonPath').requireMatch(jsonPath);
  }
  for (const field of version.list('selectableFields')) field.at('jsonPath').requireMatch(jsonPath);
  const scale = version.get('subresources')?.get('scale');
  scale?.at('specReplicasPath').requireMatch(pathUnder('spec'));
  scale?.at('statusReplicasPath').requireMatch(pathUnder('status'));
  scale?.get('labelSelectorPath')?.match(pathUnder('spec', 'status'));
}
