// Ways to put what a policy refuses in another place, where it has the same effect.
import { isDeepStrictEqual } from 'node:util';
import type { AnyObject } from '../engine/types.ts';
import { listAt, type Path, valueAt, withValue } from './paths.ts';
import {
  CONTAINER_LISTS,
  wrapInController,
  CONTROLLERS,
  fitToList,
  INHERITED,
  podFromTemplate,
  podSpecPath,
  withContainer,
} from './pods.ts';

/** An admitted object, and a refused one that differs from it at `path`. */
export interface Pair {
  good: AnyObject;
  bad: AnyObject;
  path: Path;
}

export interface Move {
  /** Such as `in initContainers`. */
  to: string;
  /** Moves of one family show the same hole. */
  family: string;
  object: AnyObject;
  /** The move shows a hole only if one of these is refused: they tell the content's fault from a side effect of moving it. */
  controls: AnyObject[];
}

export function listMoves(pair: Pair): Move[] {
  const spec = podSpecPath(pair.bad);
  return spec ? [...amongContainers(pair, spec), ...betweenLevels(pair, spec), ...intoTemplates(pair)] : [];
}

function amongContainers({ good, bad, path }: Pair, spec: Path): Move[] {
  const from = CONTAINER_LISTS.find((list) => list === path[spec.length]);
  const field = path.slice(0, spec.length + 2);
  const [admittedContainer, deniedContainer] = [valueAt(good, field), valueAt(bad, field)];
  if (!from || !admittedContainer || !deniedContainer) return [];
  // It has what the edit brought along at the Pod's level, such as a volume.
  const host = withValue(bad, field, admittedContainer);
  const last = withContainer(host, from, deniedContainer);
  // A policy that wants some container to comply admits these two, and has no hole for that.
  const controls = [withContainer(bad, from, admittedContainer), last];
  const elsewhere = CONTAINER_LISTS.filter(
    (list) => list !== from && (list !== 'ephemeralContainers' || bad.kind === 'Pod'),
  )
    .filter((list) => !isDeepStrictEqual(fitToList(admittedContainer, list), fitToList(deniedContainer, list)))
    .map((list) => ({ to: `in ${list}`, family: list, object: withContainer(host, list, deniedContainer), controls }));
  return [...elsewhere, { to: `later in ${from}`, family: 'position', object: last, controls }];
}

function betweenLevels({ good, bad, path }: Pair, spec: Path): Move[] {
  const at = path.indexOf('securityContext');
  const setting = path.slice(0, at + 2);
  const value = valueAt(bad, setting);
  if (at < 0 || !INHERITED.includes(path[at + 1]) || value === undefined) return [];
  const tail = setting.slice(at);
  if (at > spec.length) {
    const object = withValue(withValue(bad, setting, undefined), [...spec, ...tail], value);
    return [{ to: "at the Pod's level", family: 'pod', object, controls: [bad] }];
  }
  const host = withValue(bad, setting, valueAt(good, setting));
  const object = listAt(host, [...spec, 'containers']).reduce<AnyObject>(
    (result, _, index) => withValue(result, [...spec, 'containers', index, ...tail], value),
    host,
  );
  return [{ to: 'in a container', family: 'container', object, controls: [bad] }];
}

function intoTemplates({ good, bad, path }: Pair): Move[] {
  // A controller decides these itself.
  if (
    bad.kind !== 'Pod' ||
    ['name', 'namespace', 'finalizers', 'ownerReferences', 'restartPolicy'].includes(String(path[1]))
  )
    return [];
  return CONTROLLERS.map((kind) => {
    const object = wrapInController(kind, bad, good.metadata);
    return { to: `in the template of a ${kind}`, family: 'template', object, controls: [podFromTemplate(object)] };
  });
}
