// Warns about references that the checked files contradict. A cluster may hold more objects than the files do, so a
// missing object is reported only if the files have another object of that kind in the namespace.
import { formatValue } from '../../base/json.ts';
import { Field, type Warn } from '../machinery/field.ts';
import { findHintedClasses } from '../machinery/k3s-hints.ts';
import { allContainers, getPodTemplate } from '../machinery/pod.ts';
import { didYouMean } from '../machinery/suggest.ts';
import type { ConfigMap, PodSpec, Secret, Service, ServiceSpec } from '../types/core.ts';
import type { KubeObject } from '../types/meta.ts';
import type { Ingress } from '../types/networking.ts';
import { getStorageClassName, STORAGE_CLASSES } from '../types/storage.ts';

interface DataReference {
  kind: 'ConfigMap' | 'Secret';
  name: Field<string | undefined>;
  keys: readonly Field<string>[];
}

type DataSource = { name?: string; secretName?: string; key?: string; optional?: boolean; items?: { key: string }[] };

/** With more candidates than this, the search for a similar name takes too long. */
const MAX_NAMES_SEARCHED = 200;

const suggest = (name: string, names: ReadonlySet<string> | ReadonlyMap<string, unknown>): string | undefined =>
  names.size > MAX_NAMES_SEARCHED ? undefined : didYouMean(name, names.keys());

export function warnAboutReferences(object: Field<KubeObject>, inventory: Inventory, warn: Warn): void {
  const { apiVersion, kind } = object.value;
  getPodTemplate(object)?.when('spec', (spec) => {
    for (const reference of dataReferences(spec)) warnAboutData(reference, inventory, warn);
  });
  if (apiVersion === 'v1' && kind === 'Service') warnAboutService(object, inventory, warn);
  if (apiVersion === 'networking.k8s.io/v1' && kind === 'Ingress') warnAboutIngress(object, inventory, warn);
}

/** The class that a StorageClass defines, or that a PersistentVolume has. */
export function getProvidedClass(object: KubeObject): string | undefined {
  if (object.kind === STORAGE_CLASSES.kind) return object.metadata?.name;
  return object.kind === 'PersistentVolume' ? getStorageClassName(object) : undefined;
}

/** `provided` are the classes in the checked files. The host may have more. */
export function warnAboutStorageClasses(object: Field<KubeObject>, provided: ReadonlySet<unknown>, warn: Warn): void {
  for (const { field, name, hint } of findHintedClasses(object).filter((each) => !provided.has(each.name)))
    warn(field, 'ClusterSetting', `lxpod has no StorageClass ${formatValue(name)} unless you create it`, hint);
}

/** Returns the references to ConfigMaps and Secrets that a Pod can't start without. */
export function dataReferences(spec: Field<PodSpec>): DataReference[] {
  const references: DataReference[] = [];
  const add = (kind: DataReference['kind'], source: Field<DataSource> | undefined): void => {
    if (!source || source.value.optional) return;
    const key = source.get('key');
    const keys = key ? [key] : source.list('items').map((item) => item.at('key'));
    references.push({ kind, name: source.get('secretName') ?? source.at('name'), keys });
  };
  for (const container of allContainers(spec)) {
    for (const variable of container.list('env')) {
      add('ConfigMap', variable.get('valueFrom')?.get('configMapKeyRef'));
      add('Secret', variable.get('valueFrom')?.get('secretKeyRef'));
    }
    for (const source of container.list('envFrom')) {
      add('ConfigMap', source.get('configMapRef'));
      add('Secret', source.get('secretRef'));
    }
  }
  for (const volume of spec.list('volumes')) {
    add('ConfigMap', volume.get('configMap'));
    add('Secret', volume.get('secret'));
    for (const source of volume.at('projected').list('sources')) {
      add('ConfigMap', source.get('configMap'));
      add('Secret', source.get('secret'));
    }
  }
  return references;
}

function warnAboutData({ kind, name, keys }: DataReference, { data }: Inventory, warn: Warn): void {
  // This ConfigMap exists in every namespace.
  if (!name.value || name.value === 'kube-root-ca.crt') return;
  const present = data[kind].get(name.value);
  if (present) {
    for (const key of keys.filter(({ value }) => !present.has(value))) {
      const message = `${kind} ${formatValue(name.value)} has no key ${formatValue(key.value)}`;
      warn(key, 'Reference', message, suggest(key.value, present));
    }
    return;
  }
  const other = kind === 'Secret' ? 'ConfigMap' : 'Secret';
  const mixedUp = data[other].has(name.value);
  if (data[kind].size === 0 && !mixedUp) return;
  const message = `the checked files have no ${kind} named ${formatValue(name.value)} in this namespace`;
  warn(name, 'Reference', message, mixedUp ? `They have a ${other} of that name.` : suggest(name.value, data[kind]));
}

/** Controllers add these labels to the Pods that they create, so no template has them. */
const ADDED_LABEL =
  /^(?:(?:statefulset|apps|batch)\.kubernetes\.io\/|(?:job-name|pod-template-hash|controller-revision-hash|controller-uid)$)/;

function warnAboutService(service: Field<Service>, inventory: Inventory, warn: Warn): void {
  const spec = service.at('spec');
  const selector = Object.entries(spec.value?.selector ?? {}).filter(([key]) => !ADDED_LABEL.test(key));
  if (selector.length === 0 || spec.value?.type === 'ExternalName' || !inventory.hasPods) return;
  if (inventory.selected(selector).next().done) {
    const message = 'selects none of the Pods and Pod templates that the checked files have in this namespace';
    return warn(spec.at('selector'), 'Reference', message);
  }
  for (const target of spec.list('ports').map((port) => port.at('targetPort'))) {
    const { value } = target;
    if (typeof value !== 'string') continue;
    const names = new Set<string>();
    for (const pod of inventory.selected(selector)) {
      for (const { ports = [] } of [...pod.spec.containers, ...(pod.spec.initContainers ?? [])]) {
        for (const { name } of ports) if (name) names.add(name);
      }
      if (names.has(value)) break;
    }
    const message = `none of the Pods that the Service selects has a port named ${formatValue(value)}`;
    if (!names.has(value)) warn(target, 'Reference', message, suggest(value, names));
  }
}

function warnAboutIngress(ingress: Field<Ingress>, { services }: Inventory, warn: Warn): void {
  const spec = ingress.at('spec');
  const paths = spec.list('rules').flatMap((rule) => rule.at('http').list('paths'));
  for (const backend of [spec.at('defaultBackend'), ...paths.map((path) => path.at('backend'))]) {
    const service = backend.get('service');
    if (!service || services.size === 0) continue;
    const { name } = service.value;
    const port = service.at('port').get('name') ?? service.at('port').get('number');
    const target = services.get(name);
    const served = target?.ports?.some((each) => each.name === port?.value || each.port === port?.value);
    if (!target) {
      const message = `the checked files have no Service named ${formatValue(name)} in this namespace`;
      warn(service.at('name'), 'Reference', message, suggest(name, services));
    } else if (port && !served && target.type !== 'ExternalName') {
      warn(port, 'Reference', `Service ${formatValue(name)} has no port ${formatValue(port.value)}`);
    }
  }
}

interface PodSummary {
  labels: Record<string, string>;
  spec: PodSpec;
}

/** An index of the checked objects in one namespace that other objects can refer to. */
export class Inventory {
  /** The data keys of each ConfigMap and Secret, by name. */
  readonly data = { ConfigMap: new Map<string, Set<string>>(), Secret: new Map<string, Set<string>>() };

  readonly services = new Map<string, ServiceSpec>();
  private readonly podsByLabel = new Map<string, PodSummary[]>();
  hasPods = false;

  add(object: KubeObject): void {
    const { apiVersion, kind, metadata: { name = '' } = {} } = object;
    if (apiVersion === 'v1' && (kind === 'ConfigMap' || kind === 'Secret')) {
      const { data, binaryData } = object as ConfigMap;
      this.data[kind].set(name, new Set([...Object.keys(data ?? {}), ...Object.keys(binaryData ?? {})]));
      // A controller adds these keys to a token Secret.
      if ((object as Secret).type === 'kubernetes.io/service-account-token') {
        for (const key of ['token', 'ca.crt', 'namespace']) this.data[kind].get(name)?.add(key);
      }
    } else if (apiVersion === 'v1' && kind === 'Service') {
      this.services.set(name, (object as Service).spec ?? {});
    }
    const template = getPodTemplate(new Field(object))?.value;
    if (!template?.spec) return;

    const pod = { labels: template.metadata?.labels ?? {}, spec: template.spec };
    this.hasPods = true;
    for (const [key, value] of Object.entries(pod.labels)) {
      const pods = this.podsByLabel.get(`${key}=${value}`);
      if (pods) pods.push(pod);
      else this.podsByLabel.set(`${key}=${value}`, [pod]);
    }
  }

  /** Yields the Pods that have all these labels. It starts from the rarest label, to stay fast with many Services. */
  *selected(selector: [string, string][]): Generator<PodSummary> {
    const lists = selector.map(([key, value]) => this.podsByLabel.get(`${key}=${value}`) ?? []);
    for (const pod of lists.sort((a, b) => a.length - b.length)[0] ?? []) {
      if (selector.every(([key, value]) => pod.labels[key] === value)) yield pod;
    }
  }
}
