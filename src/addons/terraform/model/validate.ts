// Validates a configuration with the API server's rules for Pods, and reports each error at its attribute.
import type { FieldError, FieldErrorType, PathSegment } from '../../../kube/machinery/field.ts';
import { Catalog } from '../../../kube/machinery/schema/catalog.ts';
import { validateLxpodAnnotations } from '../../../kube/validation/annotations.ts';
import { decodeAndValidate } from '../../../kube/validation/create.ts';
import type { Diagnostic } from '../plugin/provider.ts';
import { formatPath, type Path, valueAt, type Values } from '../plugin/values.ts';
import { expandPod } from './convert.ts';
import { type Mapping, mappingsAlong, RESOURCE_MAPPINGS } from './mapping.ts';

/** The error types that normally depend on one value alone. */
const SINGLE_VALUE_ERRORS: readonly FieldErrorType[] = ['Malformed', 'Invalid', 'NotSupported', 'TooLong', 'Duplicate'];
/** Fields whose validation rules read other parts of the Pod. */
const CROSS_FIELD_KEYS = new Set<PathSegment>(['annotations', 'resources', 'volumeDevices', 'fileKeyRef', 'hostPort']);

/** Holds back errors that an unknown value might resolve. Terraform validates again at apply, when all are known. */
export function validateConfig(config: Values): Diagnostic[] {
  const { pod, unknown, problems } = expandPod(config);
  const { errors, known } = decodeAndValidate({ ...pod }, { catalog: new Catalog() });
  const missing = [...unknown, ...problems.flatMap(({ severity, path }) => (severity === 'error' ? [path] : []))];
  const missingDependencies = missing.filter((path) => !mappingsAlong(path).at(-1)?.isIndependent);
  const isKnown = (field: readonly PathSegment[]): boolean => {
    const { path } = locate(field);
    return !missing.some((each) => startsWith(each, path) || startsWith(path, each));
  };
  const isCertain = (error: FieldError): boolean => {
    const { path, isAttribute } = locate(error.path);
    if (!isKnown(error.path)) return false;
    if (missingDependencies.length === 0) return true;
    const isSelfContained =
      isAttribute && SINGLE_VALUE_ERRORS.includes(error.type) && !error.path.some((step) => CROSS_FIELD_KEYS.has(step));
    const isSibling = (each: Path): boolean => each.length === path.length && startsWith(each, path.slice(0, -1));
    return isSelfContained && valueAt(config, path) !== null && !missingDependencies.some(isSibling);
  };
  const annotationErrors = known && isKnown(['metadata', 'annotations']) ? validateLxpodAnnotations(known.object) : [];
  const certain = [...errors.filter(isCertain), ...annotationErrors.filter(({ path }) => isKnown(path))];
  return [
    ...problems.map(({ severity, path, message }) => diagnosticAt(severity, path, message)),
    ...certain.map(({ path, message, hint }) => diagnosticForField(path, { severity: 'error', message, hint })),
  ];
}

/** Returns a diagnostic at the attribute that corresponds to a Pod field. */
export function diagnosticForField(
  field: readonly PathSegment[],
  { severity, message, hint }: { severity: Diagnostic['severity']; message: string; hint?: string },
): Diagnostic {
  const { path, rest } = locate(field);
  const item = rest.map((step) => `[${JSON.stringify(step)}]`).join('');
  return diagnosticAt(severity, path, `${item && `${item}: `}${message}${hint ? `\n\n${hint}` : ''}`);
}

function diagnosticAt(severity: Diagnostic['severity'], path: Path, detail: string): Diagnostic {
  const summary = `${severity === 'error' ? 'Invalid' : 'Ineffective'} ${formatPath(path) || 'Pod'}`;
  return { severity, path, summary, detail };
}

/** Translates a Pod field path to an attribute path. `rest` has the map keys and indexes below that attribute. */
function locate(field: readonly PathSegment[]): { path: Path; rest: PathSegment[]; isAttribute: boolean } {
  const path: PathSegment[] = [];
  const rest = [...field];
  let mappings: readonly Mapping[] | undefined = RESOURCE_MAPPINGS;
  while (mappings) {
    const mapping: Mapping | undefined = mappings.find(({ key }) => key !== undefined && key === rest[0]);
    if (!mapping) break;
    rest.shift();
    path.push(mapping.name);
    if (mapping.children && rest.length > 0) path.push(mapping.isList ? (rest.shift() ?? 0) : 0);
    mappings = mapping.children;
  }
  return { path, rest, isAttribute: !mappings };
}

function startsWith(path: Path, start: Path): boolean {
  return start.every((step, at) => path[at] === step);
}
