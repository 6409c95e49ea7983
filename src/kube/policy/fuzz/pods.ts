// Edits of Pods' container lists, and conversions between a Pod and its controllers.
import { isDeepStrictEqual } from 'node:util';
import { isObject, type JsonObject } from '../../../base/json.ts';
import { templatePath } from '../engine/autogen.ts';
import { listAt, type Path, valueAt, withValue } from '../engine/paths.ts';
import type { AnyObject } from '../engine/types.ts';

export const CONTAINER_LISTS = ['containers', 'initContainers', 'ephemeralContainers'] as const;
type ContainerList = (typeof CONTAINER_LISTS)[number];

const LONG_RUNNING = ['livenessProbe', 'readinessProbe', 'startupProbe', 'lifecycle'];
const NOT_ALLOWED: Record<ContainerList, readonly string[]> = {
  containers: ['restartPolicy', 'targetContainerName'],
  initContainers: [...LONG_RUNNING, 'targetContainerName'],
  ephemeralContainers: [...LONG_RUNNING, 'ports', 'resources', 'resizePolicy', 'restartPolicy'],
};

export const CONTROLLERS = ['Deployment', 'DaemonSet', 'StatefulSet', 'ReplicaSet', 'Job', 'CronJob'];

/** The security context settings that containers inherit from the Pod. */
export const INHERITED: readonly unknown[] =
  'appArmorProfile runAsGroup runAsNonRoot runAsUser seLinuxOptions seccompProfile windowsOptions'.split(' ');

export function podSpecPath({ kind = '' }: AnyObject): Path | undefined {
  const template = templatePath(kind);
  return template && [...template, 'spec'];
}

/** Returns a container without the fields that are forbidden in this list. */
function fitToList(container: unknown, list: ContainerList): JsonObject {
  const entries = Object.entries(isObject(container) ? container : {});
  return Object.fromEntries(entries.filter(([key]) => !NOT_ALLOWED[list].includes(key)));
}

/** Appends a container to a list, under a unique name. */
export function withContainer(object: AnyObject, list: ContainerList, container: unknown): AnyObject {
  const spec = podSpecPath(object) ?? [];
  const taken = CONTAINER_LISTS.flatMap((each) => listAt(object, [...spec, each])).map((each) =>
    valueAt(each, ['name']),
  );
  const added = fitToList(container, list);
  while (taken.includes(added.name)) added.name = `${String(added.name)}-2`;
  return withValue(object, [...spec, list, listAt(object, [...spec, list]).length], added);
}

/** Moves the first container's inheritable security settings to the Pod level. */
export function withSettingsLifted(object: AnyObject): AnyObject {
  const spec = podSpecPath(object);
  if (!spec) return object;
  return INHERITED.map(String).reduce((result, name) => {
    const own = [...spec, 'containers', 0, 'securityContext', name];
    const value = valueAt(result, own);
    if (value === undefined) return result;
    return withValue(withValue(result, own, undefined), [...spec, 'securityContext', name], value);
  }, object);
}

/**
 * Returns one object for each container, with that container as the only one. Such an object is shorter, and can be
 * created directly.
 */
export function withPlainContainers(object: AnyObject): AnyObject[] {
  const spec = podSpecPath(object);
  if (!spec) return [];
  const bare = CONTAINER_LISTS.reduce((result, list) => withValue(result, [...spec, list], undefined), object);
  return CONTAINER_LISTS.flatMap((list) => listAt(object, [...spec, list])).map((container) =>
    withContainer(bare, 'containers', { ...fitToList(container, 'containers'), name: 'app' }),
  );
}

/** Returns a controller with this Pod as its template. `metadata` is the controller's own. */
export function wrapInController(kind: string, pod: AnyObject, metadata = pod.metadata): AnyObject {
  const batch = kind.endsWith('Job');
  const { labels: own = {}, annotations } = pod.metadata ?? {};
  const labels = batch || Object.keys(own).length > 0 ? own : { run: 'example' };
  const about = { ...(Object.keys(labels).length > 0 && { labels }), ...(annotations && { annotations }) };
  const spec = withValue(pod.spec, ['ephemeralContainers'], undefined);
  const template = { metadata: about, spec: withValue(spec, ['restartPolicy'], batch ? 'Never' : undefined) };
  const selector = kind === 'ReplicationController' ? labels : { matchLabels: labels };
  const apiVersion = batch ? 'batch/v1' : kind === 'ReplicationController' ? 'v1' : 'apps/v1';
  const frame = kind === 'CronJob' ? { schedule: '0 * * * *' } : batch ? {} : { selector };
  return withValue({ apiVersion, kind, metadata, spec: frame }, templatePath(kind) ?? [], template);
}

/** Returns the Pod that a controller would create. */
function podFromTemplate(controller: AnyObject): AnyObject {
  const { metadata, spec } = valueAt(controller, templatePath(controller.kind ?? '') ?? []) as AnyObject;
  const { name, namespace } = controller.metadata ?? {};
  return { apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, name, ...(namespace && { namespace }) }, spec };
}

/** An admitted object, and a denied one that differs from it at `path`. */
interface Pair {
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

/** Returns the ways to move the denied content to another place where it has the same effect, such as an init container. */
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
