// Warnings about a single valid object. Those about references between objects are in references.ts.
import { formatValue } from '../../base/json.ts';
import type { Field, Warn } from '../machinery/field.ts';
import { allContainers, getPodTemplate } from '../machinery/pod.ts';
import { type AddonKind, addonResources } from '../machinery/schema/catalog.ts';
import type { Resource } from '../machinery/schema/schema.ts';
import { didYouMean } from '../machinery/suggest.ts';
import type { Container, PodSpec, Probe, Service } from '../types/core.ts';
import type { KubeObject } from '../types/meta.ts';
import { ONE_SERVICE_CIDR } from '../types/networking.ts';
import { HOOKS, PROBES } from '../validation/built-in/probes.ts';
import { findNoEffect } from '../validation/no-effect.ts';
import { findUnsupportedFields } from '../validation/pod-fields.ts';
import { TEMPLATE_HINT } from './yaml-errors.ts';

export function warnAboutObject(object: Field<KubeObject>, resource: Resource, warn: Warn): void {
  const { kind, schema } = resource;
  if (!schema.$ref) return;
  getPodTemplate(object)?.when('spec', (spec) => warnAboutPod(spec, warn));
  for (const { field = object.at('kind'), reason } of findNoEffect(object, resource))
    warn(field, 'NoEffect', `on lxpod, has no effect: ${reason}`);
  if (kind === 'ServiceCIDR') warn(object.at('kind'), 'Unsupported', `on lxpod, not supported: ${ONE_SERVICE_CIDR}`);
  if (kind !== 'Service') return;
  for (const port of (object as Field<Service>).at('spec').list('ports')) {
    const { nodePort = 30000 } = port.value;
    if (nodePort >= 30000 && nodePort <= 32767) continue;
    const message = `${nodePort} is outside 30000-32767, so a cluster with the default range of node ports refuses it`;
    warn(port.at('nodePort'), 'ClusterSetting', message);
  }
}

/** Does nothing if a CRD among the checked files has taken the place of the add-on's kind. */
export function warnAboutAddonObject(object: KubeObject, resource: Resource, addon: AddonKind, warn: Warn): void {
  if (!addonResources(addon).includes(resource)) return;
  for (const { field, reason } of addon.findNoEffectFields?.(object, { oneMachine: false }) ?? []) {
    warn(field, 'NoEffect', `on lxpod, has no effect: ${reason}`);
  }
}

function warnAboutPod(spec: Field<PodSpec>, warn: Warn): void {
  for (const { path, status, message } of findUnsupportedFields(spec.value)) {
    const rule = status === 'refused' ? 'Unsupported' : 'NoEffect';
    warn(spec.descend(path), rule, `on lxpod, ${message.replace('has no effect here', 'has no effect')}`);
  }
  if (spec.value.overhead && !spec.value.runtimeClassName) {
    warn(spec.at('overhead'), 'ClusterSetting', 'the API refuses a Pod that has this without a runtimeClassName');
  }
  for (const container of allContainers(spec)) {
    if (container.value.image?.includes('{{')) {
      warn(container.at('image'), 'Template', 'this looks like an unrendered template', TEMPLATE_HINT);
    }
    for (const key of PROBES) warnAboutPortName(container.get(key), container.value, warn);
    for (const key of HOOKS) warnAboutPortName(container.get('lifecycle')?.get(key), container.value, warn);
  }
}

function warnAboutPortName(
  handler: Field<Pick<Probe, 'httpGet' | 'tcpSocket'>> | undefined,
  { ports = [] }: Container,
  warn: Warn,
): void {
  const port = handler?.get('httpGet')?.at('port') ?? handler?.get('tcpSocket')?.at('port');
  if (typeof port?.value !== 'string') return;
  const names = ports.map(({ name = '' }) => name);
  if (names.includes(port.value)) return;
  warn(port, 'Reference', `the container has no port named ${formatValue(port.value)}`, didYouMean(port.value, names));
}
