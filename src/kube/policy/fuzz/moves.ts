// Moves content that a policy denies to another place where it has the same effect, such as an init container.
import { isDeepStrictEqual } from 'node:util';
import { listAt, type Path, valueAt, withValue } from '../engine/paths.ts';
import type { AnyObject } from '../engine/types.ts';
import {
  CONTAINER_LISTS,
  CONTROLLERS,
  fitToList,
  INHERITED,
  podFromTemplate,
  podSpecPath,
  withContainer,
  wrapInController,
} from './pods.ts';

/** An admitted object, and a denied one that differs from it at `path`. */
export interface Pair {
  good: AnyObject;
  bad: AnyObject;
  path: Path;
}

export interface Move {
  /** Describes the new place, such as `in initContainers`. */
  to: string;
  /** Moves of the same family show the same bypass. */
  family: string;
  object: AnyObject;
  /**
   * Control cases. The move shows a bypass only if one of these is denied, which proves that the content itself is what
   * the policy denies.
   */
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
  // Keep what the edit added at the Pod level, such as a volume.
  const host = withValue(bad, field, admittedContainer);
  const last = withContainer(host, from, deniedContainer);
  // A policy that requires only one container to comply admits both of these, and that is not a bypass.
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
  // A controller sets these fields itself.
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
