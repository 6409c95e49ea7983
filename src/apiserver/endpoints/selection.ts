import { messageOf } from '../../base/errors.ts';
import { own } from '../../kube/manifest/json.ts';
import type { KubeObject } from '../../kube/manifest/kinds.ts';
import { matchesFields, matchesLabels, parseFieldSelector, parseLabelSelector } from '../../kube/manifest/selector.ts';
import { badRequest } from '../refusals.ts';
import type { Behaviour } from '../registry/kinds/behaviour.ts';
import type { Call } from './call.ts';

const COMMON_FIELDS: NonNullable<Behaviour['fields']> = {
  'metadata.name': ({ metadata }) => metadata?.name,
  'metadata.namespace': ({ metadata }) => metadata?.namespace,
};

/** Tells whether an object is in the request's namespace, and matches its selectors. */
export function selectionOf({ route, parameters }: Call, behaviour: Behaviour): (object: KubeObject) => boolean {
  const labels = parse(parseLabelSelector, parameters.text('labelSelector'));
  const fields = parse(parseFieldSelector, parameters.text('fieldSelector'));
  const readers = { ...COMMON_FIELDS, ...behaviour.fields };
  const unknown = fields.find(({ field }) => !own(readers, field))?.field;
  if (unknown !== undefined) {
    const known = 'only "metadata.name", "metadata.namespace"';
    throw badRequest(
      behaviour.fields
        ? `field label not supported: ${unknown}`
        : `"${unknown}" is not a known field selector: ${known}`,
    );
  }
  return (object) =>
    (route.namespace === undefined || route.namespace === object.metadata?.namespace) &&
    matchesLabels(labels, object.metadata?.labels) &&
    matchesFields(fields, (field) => readers[field]?.(object));
}

function parse<T>(parser: (text: string) => T, text = ''): T {
  try {
    return parser(text);
  } catch (error) {
    throw badRequest(messageOf(error));
  }
}
