// Lists the operations of a kind, in a form that both versions of OpenAPI are made from.
import { definitionNames } from '../../../kube/machinery/schema/schema.ts';
import { PATCH_TYPES } from '../../../kube/types/meta.ts';
import type { Kind } from '../../registry/kinds.ts';
import { definitionName, listDefinitionName } from './definitions.ts';

export interface Operation {
  readonly path: string;
  readonly method: string;
  /** kubectl finds a kind's operations by these. */
  readonly extensions: object;
  /** The type of each query parameter, by name. */
  readonly query: Readonly<Record<string, string>>;
  readonly request?: {
    readonly mediaTypes: readonly string[];
    readonly definition: string;
    readonly required: boolean;
  };
  /** The name of the response's definition. A stream has none. */
  readonly response?: string;
}

type Target = Kind['subresources'][number];

const META = 'io.k8s.apimachinery.pkg.apis.meta.v1';
const OBJECT_TYPES = ['application/json', 'application/yaml'];

const WRITE = { dryRun: 'string', fieldManager: 'string', fieldValidation: 'string' };
const DELETE = { dryRun: 'string', gracePeriodSeconds: 'integer', propagationPolicy: 'string' };
const SELECT = { fieldSelector: 'string', labelSelector: 'string' };
const LIST = {
  ...SELECT,
  allowWatchBookmarks: 'boolean',
  continue: 'string',
  limit: 'integer',
  resourceVersion: 'string',
  resourceVersionMatch: 'string',
  sendInitialEvents: 'boolean',
  timeoutSeconds: 'integer',
  watch: 'boolean',
};

/** A watch is a parameter of `list`, so it has no operation of its own. */
const VERBS: Readonly<Record<string, Pick<Operation, 'method' | 'query'> & { isOfCollection?: boolean }>> = {
  list: { method: 'get', query: LIST, isOfCollection: true },
  create: { method: 'post', query: WRITE, isOfCollection: true },
  deletecollection: { method: 'delete', query: { ...SELECT, ...DELETE }, isOfCollection: true },
  get: { method: 'get', query: {} },
  update: { method: 'put', query: WRITE },
  patch: { method: 'patch', query: { ...WRITE, force: 'boolean' } },
  delete: { method: 'delete', query: DELETE },
};

export function groupVersionPath({ group, apiVersion }: Kind): string {
  return `/${group ? 'apis' : 'api'}/${apiVersion}`;
}

export function operationsOf(kind: Kind): Operation[] {
  const root = groupVersionPath(kind);
  const collection = `${root}${kind.namespaced ? '/namespaces/{namespace}' : ''}/${kind.plural}`;
  const itself = { name: '', kind: kind.kind, verbs: kind.verbs };
  const everywhere = kind.namespaced && kind.verbs.includes('list') ? ['list'] : [];
  return [
    ...everywhere.flatMap((verb) => describe(kind, itself, verb, `${root}/${kind.plural}`)),
    ...kind.verbs.flatMap((verb) =>
      describe(kind, itself, verb, VERBS[verb]?.isOfCollection ? collection : `${collection}/{name}`),
    ),
    ...kind.subresources.flatMap((target) =>
      target.verbs.flatMap((verb) => describe(kind, target, verb, `${collection}/{name}/${target.name}`)),
    ),
  ];
}

function describe(kind: Kind, target: Target, verb: string, path: string): Operation[] {
  const { method, query = {} } = VERBS[verb] ?? {};
  if (!method) return [];
  const { group = kind.group, version = kind.version } = target;
  const isConnect = target.kind !== kind.kind && target.kind.endsWith('Options');
  const extensions = {
    'x-kubernetes-action': isConnect ? 'connect' : verb === 'list' || verb === 'deletecollection' ? verb : method,
    // As in kube-apiserver, the subresources of a custom kind are listed under that kind.
    'x-kubernetes-group-version-kind': kind.schema.$ref
      ? { group, version, kind: target.kind }
      : { group: kind.group, version: kind.version, kind: kind.kind },
  };
  if (isConnect || target.name === 'log') return [{ path, method, extensions, query: {} }];

  const operation = { path, method, extensions, query };
  const suffix = `.${version}.${target.kind}`;
  const response =
    target.kind === kind.kind ? definitionName(kind) : definitionNames().find((name) => name.endsWith(suffix));
  if (!response) return [operation];
  if (method === 'get') return [{ ...operation, response: verb === 'list' ? listDefinitionName(kind) : response }];
  if (method === 'delete') {
    const request = { mediaTypes: OBJECT_TYPES, definition: `${META}.DeleteOptions`, required: false };
    const returnsObject = verb === 'delete' && kind.strategy.returnsDeletedObject;
    return [{ ...operation, request, response: returnsObject ? response : `${META}.Status` }];
  }
  // Only a built-in kind's schema has the merge keys that a strategic merge patch needs.
  const patchTypes = Object.values(PATCH_TYPES).filter((type) => kind.schema.$ref || type !== PATCH_TYPES.strategic);
  const request =
    method === 'patch'
      ? { mediaTypes: patchTypes, definition: `${META}.Patch` }
      : { mediaTypes: OBJECT_TYPES, definition: response };
  return [{ ...operation, request: { ...request, required: true }, response }];
}
