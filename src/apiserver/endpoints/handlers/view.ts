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

const META = 'meta.k8s.io/v1';
const PARTIAL_METADATA = { kind: 'PartialObjectMetadata', apiVersion: META };

export function negotiateView({ request, query, kind }: ResourceContext): View {
  const form = negotiateForm(request, ['Table', 'PartialObjectMetadata', 'PartialObjectMetadataList']);
  if (!form) return objectView(kind, (object) => toVersion(kind, object));
  if (form === 'Table') return tableView(kind, query.text('includeObject') ?? 'Metadata');
  return objectView(PARTIAL_METADATA, toPartialMetadata);
}

/** Returns the client's first choice among the `offered` forms, or `undefined` for the object itself. */
export function negotiateForm({ headers }: IncomingMessage, offered: readonly string[]): string | undefined {
  for (const range of (headers.accept || '*/*').split(',')) {
    const [type = '', ...parameters] = range.split(';').map((part) => part.trim());
    if (!['application/json', 'application/*', '*/*'].includes(type)) continue;
    const form = parameters.find((parameter) => parameter.startsWith('as='))?.slice('as='.length);
    if (!form) return undefined;
    if (parameters.includes('g=meta.k8s.io') && parameters.includes('v=v1') && offered.includes(form)) return form;
  }
  throw statusError(406, 'NotAcceptable', 'only the following media types are accepted: application/json', {});
}

/** Returns a function that makes the response for one stored object, with its kind's conversion webhook if it has one. */
export function presenter(context: ResourceContext): (stored: KubeObject) => Promise<object> {
  const view = negotiateView(context);
  return async (stored) => view.one(await convertOne(context.kind, stored));
}

function toPartialMetadata({ metadata }: KubeObject): KubeObject {
  return { ...PARTIAL_METADATA, metadata };
}

function objectView(type: Pick<Kind, 'apiVersion' | 'kind' | 'listKind'>, one: View['one']): View {
  const { apiVersion, kind, listKind = `${kind}List` } = type;
  return {
    one,
    list: (objects, metadata) => ({ kind: listKind, apiVersion, metadata, items: objects.map(one) }),
    bookmark: (resourceVersion) => ({ kind, apiVersion, metadata: { resourceVersion } }),
  };
}

function tableView(kind: Kind, include: string): View {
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
      object: include === 'None' ? null : include === 'Object' ? object : toPartialMetadata(object),
    };
  };
  const list: View['list'] = (objects, metadata): Table => {
    return { kind: 'Table', apiVersion: META, metadata, columnDefinitions, rows: objects.map(toRow) };
  };
  return {
    list,
    one: (object) => list([object], { resourceVersion: object.metadata?.resourceVersion }),
    bookmark: (resourceVersion) => list([], { resourceVersion }),
  };
}
