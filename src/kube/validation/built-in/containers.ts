import type { Field } from '../../machinery/field.ts';
import { dnsLabel, portName } from '../../machinery/formats.ts';
import type { Container, PodSpec } from '../../types/core.ts';
import type { Part } from '../../types/meta.ts';
import { validateEnvironment } from './environment.ts';
import { type PodContext, validateMounts } from './mounts.ts';
import { PROBES, validateProbesAndHooks } from './probes.ts';
import { validateContainerResources } from './resources.ts';
import { validateContainerSecurity } from './security.ts';

export const PROTOCOLS = ['SCTP', 'TCP', 'UDP'];
export const PULL_POLICIES = ['Always', 'IfNotPresent', 'Never'];
export const RESTART_POLICIES = ['Always', 'OnFailure', 'Never'];

const NOT_IN_EPHEMERAL = [
  'ports',
  'resizePolicy',
  'restartPolicy',
  'restartPolicyRules',
  'lifecycle',
  ...PROBES,
] as const;

export function validateContainers(spec: Field<PodSpec>, pod: PodContext): void {
  const names = new Set<string>();
  const hostPorts = new Set<string>();
  spec.at('containers').require();
  for (const container of spec.list('containers')) {
    validateContainer(container, pod);
    container.at('name').unique(names);
    validateProbesAndHooks(container, pod.spec);
    validateHostPorts(container, hostPorts);
  }
  for (const container of spec.list('initContainers')) {
    validateContainer(container, pod);
    if (container.value.name || names.has('')) container.at('name').unique(names);
    // Init containers run one at a time, so their ports can't conflict with another container's.
    validateHostPorts(container, new Set());
    if (container.value.restartPolicy === 'Always') validateProbesAndHooks(container, pod.spec);
    else {
      for (const key of ['lifecycle', ...PROBES] as const) {
        container.get(key)?.forbidden('may not be set for init containers without restartPolicy=Always');
      }
    }
  }
  const targets = new Set(names);
  for (const container of spec.list('ephemeralContainers')) {
    validateContainer(container, pod);
    container.at('name').unique(names);
    validateEphemeral(container, targets);
  }
}

function validateContainer(container: Field<Container>, pod: PodContext): void {
  container.at('name').requireMatch(dnsLabel);
  container.at('image').require();
  container.at('imagePullPolicy').oneOf(PULL_POLICIES);
  container.at('terminationMessagePolicy').oneOf(['File', 'FallbackToLogsOnError']);
  container.when('ports', validatePorts);
  validateEnvironment(container);
  validateMounts(container, pod);
  container.when('resources', (resources) => validateContainerResources(resources, pod.spec));
  container.when('resizePolicy', (policies) => validateResizePolicies(policies, pod.spec));
  container.when('securityContext', (security) => validateContainerSecurity(security, pod.spec));
  validateRestartRules(container);
}

function validatePorts(ports: Field<Container['ports']>): void {
  const names = new Set<string>();
  for (const port of ports.items()) {
    const name = port.get('name');
    if (name?.match(portName)) name.unique(names);
    if (port.value.containerPort === 0) port.at('containerPort').required();
    else port.at('containerPort').between(1, 65535);
    port.get('hostPort')?.between(1, 65535);
    port.at('protocol').oneOf(PROTOCOLS);
  }
}

function validateHostPorts(container: Field<Container>, taken: Set<string>): void {
  for (const port of container.list('ports')) {
    const { hostIP = '', protocol, hostPort } = port.value;
    port.get('hostPort')?.with(`${protocol}/${hostIP}/${hostPort}`).unique(taken);
  }
}

function validateResizePolicies(policies: Field<Container['resizePolicy']>, pod: PodSpec): void {
  const resources = new Set<string>();
  for (const policy of policies.items()) {
    policy.at('resourceName', '').unique(resources);
    const unindexed = policy.renamed('');
    unindexed.at('resourceName', '').requireOneOf(['cpu', 'memory']);
    const restart = unindexed.at('restartPolicy', '');
    restart.requireOneOf(['NotRequired', 'RestartContainer']);
    if (pod.restartPolicy === 'Never' && restart.value !== 'NotRequired') {
      restart.invalid(`must be 'NotRequired' when the Pod's \`restartPolicy\` is 'Never'`);
    }
  }
}

function validateRestartRules(container: Field<Container>): void {
  container.get('restartPolicy')?.oneOf(RESTART_POLICIES);
  const rules = container.get('restartPolicyRules');
  if (!rules) return;
  container.at('restartPolicy').require('must be set when there are restartPolicyRules');
  rules.atMostItems(20);
  for (const rule of rules.items()) {
    rule.at('action').oneOf(['Restart']);
    if (!rule.at('exitCodes').require()) continue;
    rule.at('exitCodes').at('operator').oneOf(['In', 'NotIn']);
    rule.at('exitCodes').at('values').atMostItems(255);
  }
}

function validateEphemeral(container: Field<Part<PodSpec, 'ephemeralContainers'>>, targets: Set<string>): void {
  const target = container.get('targetContainerName');
  if (target && !targets.has(target.value)) target.notFound('spec.containers', targets);
  const forbidden: (Field | undefined)[] = NOT_IN_EPHEMERAL.map((key) => container.get(key));
  if (Object.keys(container.value.resources ?? {}).length > 0) forbidden.push(container.at('resources'));
  for (const mount of container.list('volumeMounts')) forbidden.push(mount.get('subPath'), mount.get('subPathExpr'));
  for (const field of forbidden) field?.forbidden('cannot be set for an Ephemeral Container');
}
