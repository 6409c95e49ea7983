import { Field } from '../field.ts';
import type { ConfigMap, KubeObject, PodSpec, Secret, Service, ServiceSpec } from '../kinds.ts';
import { getPodTemplate } from '../pod-template.ts';

export interface PodSummary {
  labels: Record<string, string>;
  spec: PodSpec;
}

/** What the checked files have in one namespace, as far as other objects may refer to it. */
export class Inventory {
  /** The keys of each, by its name. */
  readonly data = { ConfigMap: new Map<string, Set<string>>(), Secret: new Map<string, Set<string>>() };

  readonly services = new Map<string, ServiceSpec>();
  private readonly podsByLabel = new Map<string, PodSummary[]>();
  hasPods = false;

  add(object: KubeObject): void {
    const { apiVersion, kind, metadata: { name = '' } = {} } = object;
    if (apiVersion === 'v1' && (kind === 'ConfigMap' || kind === 'Secret')) {
      const { data, binaryData } = object as ConfigMap;
      this.data[kind].set(name, new Set([...Object.keys(data ?? {}), ...Object.keys(binaryData ?? {})]));
      // A controller fills in a token's keys.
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

  /** The Pods that have all these labels. It starts from the rarest label, so many Services stay quick. */
  *selected(selector: [string, string][]): Generator<PodSummary> {
    const lists = selector.map(([key, value]) => this.podsByLabel.get(`${key}=${value}`) ?? []);
    for (const pod of lists.sort((a, b) => a.length - b.length)[0] ?? []) {
      if (selector.every(([key, value]) => pod.labels[key] === value)) yield pod;
    }
  }
}
