import type { Command } from 'commander';
import { hasCode } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import { listEventsOf } from '../../../client/events.ts';
import { type Autoscaler, AUTOSCALERS } from '../../../kube/types/autoscaling.ts';
import { CERTIFICATES_GROUP } from '../../../kube/types/certificates.ts';
import { PODS } from '../../../kube/types/core.ts';
import { ENDPOINT_SLICES, SERVICE_NAME_LABEL } from '../../../kube/types/discovery.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { isNetworkPolicy } from '../../../kube/types/networking.ts';
import { diagnosePod, gatherEvidence } from '../../cli/diagnosis/pod.ts';
import { addApiCommand, addSelectorFlags } from '../../cli/flags.ts';
import { reportError } from '../../cli/messages.ts';
import { type BuilderFlags, type Selection, type Target, withSelection } from '../../cli/resource/builder.ts';
import { describeAutoscaler } from './autoscaler.ts';
import { describeCsr } from './csr.ts';
import { describeIsolation } from './isolation.ts';
import { render, type Row, textSection } from './layout.ts';
import { describeNetworkPolicy } from './network-policy.ts';
import { describeNode } from './node.ts';
import {
  describeConfigMap,
  describeEvents,
  describeGeneric,
  describeLimitRange,
  describeNamespace,
  describeQuota,
  describeSecret,
  describeService,
} from './object.ts';
import { describePod } from './pod.ts';
import { describeWorkload } from './workloads.ts';

export function register(program: Command): void {
  addSelectorFlags(addApiCommand(program, 'describe', ['pod web', 'pods -l app=web', 'node']))
    .description("Show objects with their events, and say why a Pod isn't running.")
    .argument('[objects...]', 'TYPE [NAME or NAME_PREFIX...], or TYPE/NAME...')
    .option('--show-events', "show each object's events", true)
    .option('--no-show-events', 'omit the events')
    .action(describe);
}

interface DescribeFlags extends BuilderFlags {
  readonly showEvents: boolean;
}

function describe(args: readonly string[], flags: DescribeFlags): Promise<void> {
  return withSelection(args, flags, async (selection) => {
    let described = 0;
    for (const target of selection.targets) {
      for (const object of await findByNameOrPrefix(selection, target, flags)) {
        const rows = await describeObject(selection.client, object, flags);
        process.stdout.write((described++ > 0 ? '\n\n' : '') + render(rows));
      }
    }
    if (described === 0) selection.reportEmpty();
  });
}

/** As in kubectl, a name that no object has is taken as a prefix. */
async function findByNameOrPrefix(selection: Selection, target: Target, flags: DescribeFlags): Promise<KubeObject[]> {
  const { resource, name } = target;
  if (name === undefined || flags.filename) return (await selection.fetch([target])).map(({ object }) => object);
  try {
    return [await resource.get(name)];
  } catch (error) {
    if (!hasCode(error, 'not-found')) throw error;
    const similar = (await resource.list()).items.filter(({ metadata }) => metadata?.name?.startsWith(name));
    if (similar.length === 0) reportError(error);
    return similar;
  }
}

/** Chooses the describer for the object's kind. */
async function describeObject(client: Client, object: KubeObject, { showEvents }: DescribeFlags): Promise<Row[]> {
  if (isNetworkPolicy(object)) return describeNetworkPolicy(object);
  const events = await listEventsOf(client, object);
  const eventRows = showEvents ? describeEvents(events) : [];
  if (object.apiVersion === AUTOSCALERS.apiVersion) return [...describeAutoscaler(object as Autoscaler), ...eventRows];
  if (object.apiVersion === `${CERTIFICATES_GROUP}/v1`) return [...(await describeCsr(object)), ...eventRows];
  switch (object.apiVersion === 'v1' ? object.kind : undefined) {
    case 'Pod': {
      const diagnosis = diagnosePod(await gatherEvidence(client, object));
      const why = diagnosis ? textSection(diagnosis.heading, diagnosis.lines) : [];
      return [...describePod(object), ...(await describeIsolation(client, object)), ...eventRows, ...why];
    }
    case 'Node': {
      const fieldSelector = `spec.nodeName=${object.metadata?.name},status.phase!=Succeeded,status.phase!=Failed`;
      return [...describeNode(object, (await client.resource(PODS).list({ fieldSelector })).items), ...eventRows];
    }
    case 'Service': {
      const labelSelector = `${SERVICE_NAME_LABEL}=${object.metadata?.name}`;
      const slices = await client.resource(ENDPOINT_SLICES, object.metadata?.namespace).list({ labelSelector });
      return [...describeService(object, slices.items), ...eventRows];
    }
    case 'ConfigMap':
      return [...describeConfigMap(object), ...eventRows];
    case 'Secret':
      return describeSecret(object);
    case 'ResourceQuota':
      return describeQuota(object);
    case 'LimitRange':
      return describeLimitRange(object);
    case 'Namespace':
      return describeNamespace(object);
    default:
      return (await describeWorkload(client, object, eventRows)) ?? [...describeGeneric(object), ...eventRows];
  }
}
