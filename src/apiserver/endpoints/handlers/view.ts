// The forms in which a client can ask for objects: whole, as a table, or only their metadata.
import type { KubeObject, List, Table } from '../../../kube/types/meta.ts';
import { badRequest, statusError } from '../../errors.ts';
import { AGE, NAME, type Strategy } from '../../registry/strategies/strategy.ts';
import type { RequestContext } from '../request/context.ts';

export interface View {
  one(object: KubeObject): unknown;
  list(objects: readonly KubeObject[], metadata: List['metadata']): unknown;
  bookmark(resourceVersion: string): unknown;
}

interface ViewedKind {
  readonly apiVersion: string;
  readonly kind: string;
  readonly listKind?: string;
  readonly strategy: Strategy;
}

const META = 'meta.k8s.io/v1';

export function negotiateView(context: RequestContext, viewed: ViewedKind): View {
  for (const range of (context.request.headers.accept || '*/*').split(',')) {
    const [type = '', ...parameters] = range.split(';').map((part) => part.trim());
    if (!['application/json', 'application/*', '*/*'].includes(type)) continue;
    const form = parameters.find((parameter) => parameter.startsWith('as='))?.slice('as='.length);
    if (!form) return plainView(viewed, (object) => present(viewed, object));
    if (!parameters.includes('g=meta.k8s.io') || !parameters.includes('v=v1')) continue;
    if (form === 'Table') return tableView(viewed, context.parameters.text('includeObject') ?? 'Metadata');
    if (/^PartialObjectMetadata(List)?$/.test(form))
      return plainView({ apiVersion: META, kind: 'PartialObjectMetadata' }, toPartialMetadata);
  }
  throw statusError(406, 'NotAcceptable', 'only the following media types are accepted: application/json', {});
}

/** A built-in kind with several versions has the same fields in each. */
function present({ apiVersion, strategy }: ViewedKind, object: KubeObject): KubeObject {
  return strategy.fromStorage?.(object) ?? { ...object, apiVersion };
}

function toPartialMetadata({ metadata }: KubeObject): KubeObject {
  return { kind: 'PartialObjectMetadata', apiVersion: META, metadata };
}

function plainView(
  { apiVersion, kind, listKind = `${kind}List` }: Omit<ViewedKind, 'strategy'>,
  one: (object: KubeObject) => KubeObject,
): View {
  return {
    one,
    list: (objects, metadata) => ({ kind: listKind, apiVersion, metadata, items: objects.map(one) }),
    bookmark: (resourceVersion) => ({ kind, apiVersion, metadata: { resourceVersion } }),
  };
}

function tableView(viewed: ViewedKind, include: string): View {
  const { columns = [NAME, AGE] } = viewed.strategy;
  if (!['None', 'Metadata', 'Object'].includes(include))
    throw badRequest(`unrecognized includeObject value: "${include}"`);
  const list = (objects: readonly KubeObject[], metadata: List['metadata']): Table => ({
    kind: 'Table',
    apiVersion: META,
    metadata,
    columnDefinitions: columns.map(({ name, type = 'string', format = '', description = '', priority = 0 }) => ({
      name,
      type,
      format,
      description,
      priority,
    })),
    rows: objects
      .map((stored) => present(viewed, stored))
      .map((object) => ({
        cells: columns.map((column) => column.cell(object)),
        object: include === 'None' ? null : include === 'Object' ? object : toPartialMetadata(object),
      })),
  });
  return {
    list,
    one: (object) => list([object], { resourceVersion: object.metadata?.resourceVersion }),
    bookmark: (resourceVersion) => list([], { resourceVersion }),
  };
}
