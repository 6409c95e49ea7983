import { errorMessage } from '../../base/errors.ts';
import { getOwn } from '../../kube/manifest/json.ts';
import type { KubeObject } from '../../kube/manifest/kinds.ts';
import { matchesFields, matchesLabels, parseFieldSelector, parseLabelSelector } from '../../kube/manifest/selector.ts';
import { badRequest } from '../refusals.ts';
import type { Strategy } from '../registry/kinds/behaviour.ts';
import type { RequestContext } from './call.ts';

const COMMON_FIELDS: NonNullable<Strategy['selectableFields']> = {
  'metadata.name': ({ metadata }) => metadata?.name,
  'metadata.namespace': ({ metadata }) => metadata?.namespace,
};

/** Tells whether an object is in the request's namespace, and matches its selectors. */
export function selectionPredicate(
  { info, parameters }: RequestContext,
  strategy: Strategy,
): (object: KubeObject) => boolean {
  const labels = parseSelector(parseLabelSelector, parameters.text('labelSelector'));
  const fields = parseSelector(parseFieldSelector, parameters.text('fieldSelector'));
  const readers = { ...COMMON_FIELDS, ...strategy.selectableFields };
  const unknown = fields.find(({ field }) => !getOwn(readers, field))?.field;
  if (unknown !== undefined) {
    const known = 'only "metadata.name", "metadata.namespace"';
    throw badRequest(
      strategy.selectableFields
        ? `field label not supported: ${unknown}`
        : `"${unknown}" is not a known field selector: ${known}`,
    );
  }
  return (object) =>
    (info.namespace === undefined || info.namespace === object.metadata?.namespace) &&
    matchesLabels(labels, object.metadata?.labels) &&
    matchesFields(fields, (field) => readers[field]?.(object));
}

function parseSelector<T>(parser: (text: string) => T, text = ''): T {
  try {
    return parser(text);
  } catch (error) {
    throw badRequest(errorMessage(error));
  }
}
