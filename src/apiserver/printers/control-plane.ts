// The columns of the kinds that configure the API server: admission, aggregation and flow control.
import type * as k8s from '@kubernetes/client-node';
import { displaySelector } from '../../kube/machinery/selector.ts';
import type { Part, Wire } from '../../kube/types/meta.ts';
import { AGE, type Column, type Columns, integerColumn, NAME, NONE, type Printers, UNSET } from './columns.ts';

type PolicyBinding = Wire<k8s.V1ValidatingAdmissionPolicyBinding>;
type ApiService = Wire<k8s.V1APIService>;
type PriorityLevel = Wire<k8s.V1PriorityLevelConfiguration>;
type Queuing = Part<Part<Part<PriorityLevel['spec'], 'limited'>, 'limitResponse'>, 'queuing'>;

const WEBHOOK_CONFIGURATION: Columns<Wire<k8s.V1ValidatingWebhookConfiguration>> = [
  NAME,
  integerColumn('Webhooks', ({ webhooks }) => webhooks?.length),
  AGE,
];

const POLICY: Columns<Wire<k8s.V1ValidatingAdmissionPolicy>> = [
  NAME,
  integerColumn('Validations', ({ spec }) => spec?.validations?.length),
  {
    name: 'ParamKind',
    cell: ({ spec }) => (spec?.paramKind ? `${spec.paramKind.apiVersion}/${spec.paramKind.kind}` : UNSET),
  },
  AGE,
];

const POLICY_BINDING: Columns<PolicyBinding> = [
  NAME,
  { name: 'PolicyName', cell: ({ spec }) => spec?.policyName ?? '' },
  { name: 'ParamRef', cell: formatParamRef },
  AGE,
];

/** A selector is shown as `-l` takes it, where kube-apiserver prints a Go struct. */
function formatParamRef({ spec }: PolicyBinding): string {
  const { name, namespace, selector } = spec?.paramRef ?? {};
  if (name) return `${namespace || '*'}/${name}`;
  return selector ? displaySelector(selector) : UNSET;
}

const API_SERVICE: Columns<ApiService> = [
  NAME,
  { name: 'Service', cell: ({ spec }) => (spec?.service ? `${spec.service.namespace}/${spec.service.name}` : 'Local') },
  { name: 'Available', cell: availability },
  AGE,
];

function availability({ status }: ApiService): string {
  const available = status?.conditions?.find(({ type }) => type === 'Available');
  if (!available) return 'Unknown';
  return available.status !== 'True' && available.reason
    ? `${available.status} (${available.reason})`
    : available.status;
}

const FLOW_SCHEMA: Columns<Wire<k8s.V1FlowSchema>> = [
  NAME,
  { name: 'PriorityLevel', cell: ({ spec }) => spec?.priorityLevelConfiguration?.name ?? '' },
  { name: 'MatchingPrecedence', cell: ({ spec }) => spec?.matchingPrecedence ?? 0 },
  { name: 'DistinguisherMethod', cell: ({ spec }) => spec?.distinguisherMethod?.type ?? NONE },
  AGE,
  {
    name: 'MissingPL',
    cell: ({ status }) => status?.conditions?.find(({ type }) => type === 'Dangling')?.status ?? '?',
  },
];

const PRIORITY_LEVEL: Columns<PriorityLevel> = [
  NAME,
  { name: 'Type', cell: ({ spec }) => spec?.type ?? '' },
  { name: 'NominalConcurrencyShares', cell: ({ spec }) => spec?.limited?.nominalConcurrencyShares ?? NONE },
  queuingColumn('Queues', 'queues'),
  queuingColumn('HandSize', 'handSize'),
  queuingColumn('QueueLengthLimit', 'queueLengthLimit'),
  AGE,
];

function queuingColumn(name: string, key: keyof Queuing): Column<PriorityLevel> {
  return { name, cell: ({ spec }) => spec?.limited?.limitResponse?.queuing?.[key] ?? NONE };
}

export const CONTROL_PLANE_PRINTERS: Printers = {
  'apiservices.apiregistration.k8s.io': API_SERVICE,
  'flowschemas.flowcontrol.apiserver.k8s.io': FLOW_SCHEMA,
  'mutatingwebhookconfigurations.admissionregistration.k8s.io': WEBHOOK_CONFIGURATION,
  'prioritylevelconfigurations.flowcontrol.apiserver.k8s.io': PRIORITY_LEVEL,
  'validatingadmissionpolicies.admissionregistration.k8s.io': POLICY,
  'validatingadmissionpolicybindings.admissionregistration.k8s.io': POLICY_BINDING,
  'validatingwebhookconfigurations.admissionregistration.k8s.io': WEBHOOK_CONFIGURATION,
};
