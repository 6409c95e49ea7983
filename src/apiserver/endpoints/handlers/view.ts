// Content negotiation. A client can ask for whole objects, for a Table, or for only the objects' metadata.
import type { IncomingMessage } from 'node:http';
import type { KubeObject, List, Table } from '../../../kube/types/meta.ts';
import { badRequest, statusError } from '../../errors.ts';
import { builtInColumns } from '../../printers/printers.ts';
import { convertOne } from '../../registry/conversion.ts';
import type { Kind } from '../../registry/kinds.ts';
import { toVersion } from '../../registry/operation.ts';
import type { ResourceContext } from '../request/context.ts';

/** Converts stored objects to the form that the client accepts. */
interface View {
  one(object: KubeObject): object;
  list(objects: readonly KubeObject[], metadata: List['metadata']): object;
  bookmark(resourceVersion: string): object;
}

/** A type in `meta.k8s.io` that stands in for the object. */
type Form = Pick<Kind, 'apiVersion' | 'kind'>;

const META_VERSIONS = ['v1', 'v1beta1'];

export function negotiateView({ request, query, kind }: ResourceContext): View {
  const form = negotiateForm(request, ['Table', 'PartialObjectMetadata', 'PartialObjectMetadataList']);
  if (!form) return objectView(kind, (object) => toVersion(kind, object));
  if (form.kind === 'Table') return tableView(kind, form, query.text('includeObject') ?? 'Metadata');
  return objectView({ ...form, kind: 'PartialObjectMetadata' }, (object) => toPartialMetadata(object, form));
}

/** Returns the client's first choice among the `offered` forms, or `undefined` for the object itself. */
export function negotiateForm({ headers }: IncomingMessage, offered: readonly string[]): Form | undefined {
  for (const range of (headers.accept || '*/*').split(',')) {
    const [type = '', ...parameters] = range.split(';').map((part) => part.trim());
    if (!['application/json', 'application/*', '*/*'].includes(type)) continue;
    if (parameters.length === 0) return undefined;
    const { as: kind, g: group, v: version = '' } = Object.fromEntries(new URLSearchParams(parameters.join('&')));
    if (!kind) return undefined;
    if (group === 'meta.k8s.io' && META_VERSIONS.includes(version) && offered.includes(kind))
      return { apiVersion: `${group}/${version}`, kind };
  }
  throw statusError(406, 'NotAcceptable', 'only the following media types are accepted: application/json', {});
}

/** Returns a function that makes the response for one stored object, with its kind's conversion webhook if it has one. */
export function presenter(context: ResourceContext): (stored: KubeObject) => Promise<object> {
  const view = negotiateView(context);
  return async (stored) => view.one(await convertOne(context.kind, stored));
}

function toPartialMetadata({ metadata }: KubeObject, { apiVersion }: Form): KubeObject {
  return { kind: 'PartialObjectMetadata', apiVersion, metadata };
}

function objectView(type: Pick<Kind, 'apiVersion' | 'kind' | 'listKind'>, one: View['one']): View {
  const { apiVersion, kind, listKind = `${kind}List` } = type;
  return {
    one,
    list: (objects, metadata) => ({ kind: listKind, apiVersion, metadata, items: objects.map(one) }),
    bookmark: (resourceVersion) => ({ kind, apiVersion, metadata: { resourceVersion } }),
  };
}

function tableView(kind: Kind, form: Form, include: string): View {
  const columns = kind.strategy.columns ?? builtInColumns(kind.name);
  if (!['None', 'Metadata', 'Object'].includes(include))
    throw badRequest(`unrecognized includeObject value: "${include}"`);
  const columnDefinitions = columns.map((column) => {
    const { name, type = 'string', format = '', description = '', priority = 0 } = column;
    return { name, type, format, description, priority };
  });
  const toRow = (stored: KubeObject): Table['rows'][0] => {
    const object = toVersion(kind, stored);
    return {
      cells: columns.map((column) => column.cell(kind.strategy.columns ? object : stored)),
      object: include === 'None' ? null : include === 'Object' ? object : toPartialMetadata(object, form),
    };
  };
  const list: View['list'] = (objects, metadata): Table => {
    return { kind: 'Table', apiVersion: form.apiVersion, metadata, columnDefinitions, rows: objects.map(toRow) };
  };
  return {
    list,
    one: (object) => list([object], { resourceVersion: object.metadata?.resourceVersion }),
    bookmark: (resourceVersion) => list([], { resourceVersion }),
  };
}
