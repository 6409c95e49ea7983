// The cases that the fuzzer was developed with.
import { ALL, baselineBut, cel, classic, eachContainer, EVERY, IMAGES, inEveryList } from './parts.ts';

export const FIRST = [
  {
    name: 'init containers are forgotten',
    sound: classic('no-privileged', inEveryList(`{=(securityContext): {=(privileged): 'false'}}`)),
    change: [/ +=\(initContainers\).*\n/, ''],
    type: 'moved',
  },
  {
    name: 'ephemeral containers are forgotten',
    sound: eachContainer('trusted-registry', "c.image.startsWith('registry.corp.example/')"),
    change: [' + object.spec.?ephemeralContainers.orValue([])', ''],
    type: 'moved',
  },
  {
    name: 'no rules are derived for controllers',
    sound: classic('no-host-network', `validate: {pattern: {spec: {=(hostNetwork): 'false'}}}`),
    change: ['annotations: {}', 'annotations: {pod-policies.kyverno.io/autogen-controllers: none}'],
    type: 'moved',
  },
  {
    name: 'CronJobs are left out',
    sound: cel(
      'team-label',
      `autogen: {podControllers: {controllers: [deployments, daemonsets, statefulsets, replicasets, jobs, cronjobs]}}
validations: [{expression: "object.metadata.?labels.team.orValue('') in ['red', 'blue']"}]`,
    ),
    change: [', cronjobs', ''],
    type: 'moved',
  },
  {
    name: "the Pod's level is forgotten",
    sound: classic(
      'no-root',
      `${inEveryList(`{=(securityContext): {=(runAsUser): '>0'}}`)}\n      =(securityContext): {=(runAsUser): '>0'}`,
    ),
    change: [/\n +=\(securityContext\).*\n$/, '\n'],
    type: 'moved',
  },
  {
    name: 'a container may override the Pod',
    sound: cel(
      'confined',
      `validations:
  - expression: "object.spec.?securityContext.seccompProfile.type.orValue('') != 'Unconfined'"
  - expression: "(${EVERY}).all(c, c.?securityContext.seccompProfile.type.orValue('') != 'Unconfined')"`,
    ),
    change: [/ +- expression: "\(.*\n/, ''],
    type: 'moved',
  },
  {
    name: 'only the first container is looked at',
    sound: classic(
      'no-latest',
      `validate: {foreach: [{list: '${ALL}', deny: {conditions: {any: [{key: '{{ element.image }}', operator: Equals, value: '*:latest'}]}}}]}`,
    ),
    change: ['[containers,', '[containers[:1],'],
    type: 'moved',
  },
  {
    name: 'an optional spec escapes the rewriting for controllers',
    sound: cel('no-token', `validations: [{expression: "!object.spec.?shareProcessNamespace.orValue(false)"}]`),
    change: ['object.spec.?', 'object.?spec.?'],
    type: 'moved',
  },
  {
    name: 'a field is misspelt',
    sound: classic('no-node-port', `validate: {pattern: {spec: {=(type): '!NodePort'}}}`, 'Service'),
    change: ['=(type)', '=(tpye)'],
    type: 'never-fires',
  },
  {
    name: 'a precondition can never hold',
    sound: classic(
      'limits',
      `preconditions: {all: [{key: '{{ request.operation }}', operator: Equals, value: CREATE}]}
validate: {pattern: {spec: {containers: [{resources: {limits: {memory: '?*'}}}], =(initContainers): [{resources: {limits: {memory: '?*'}}}]}}}`,
    ),
    change: ['value: CREATE', 'value: Create'],
    type: 'never-fires',
  },
  {
    name: 'a guard for a missing field is dropped',
    sound: cel(
      'no-host-path',
      `validations: [{expression: "!has(object.spec.volumes) || object.spec.volumes.all(v, !has(v.hostPath))"}]`,
    ),
    change: ['!has(object.spec.volumes) || ', ''],
    type: 'error',
  },
  {
    name: 'a default for a variable is dropped',
    sound: classic(
      'no-test-stage',
      `validate: {deny: {conditions: {any: [{key: "{{ request.object.metadata.labels.stage || '' }}", operator: Equals, value: test}]}}}`,
      'ConfigMap',
    ),
    change: [" || ''", ''],
    type: 'error',
  },
  {
    name: 'a mutation appends each time',
    sound: cel(
      'mirror',
      `matchConditions: [{name: once, expression: "!object.spec.containers[0].image.startsWith('mirror.example/')"}]
autogen: {podControllers: {controllers: []}}
mutations:
  - patchType: JSONPatch
    jsonPatch: {expression: "[JSONPatch{op: 'replace', path: '/spec/containers/0/image', value: 'mirror.example/' + object.spec.containers[0].image}]"}`,
      'MutatingPolicy',
    ),
    change: [/ +matchConditions.*\n/, ''],
    type: 'unstable-mutation',
  },
  {
    name: 'a mutation sets a limit below a request',
    sound: classic(
      'default-memory',
      `mutate: {patchStrategicMerge: {spec: {containers: [{(name): '*', resources: {+(limits): {}, requests: {+(ephemeral-storage): '0'}}}]}}}`,
    ),
    change: ['+(limits): {}', '+(limits): {memory: 64Mi}'],
    type: 'invalid-mutation',
  },
  {
    name: 'a capability joins the list of allowed ones',
    sound:
      baselineBut('Capabilities', IMAGES) +
      eachContainer('few', "c.?securityContext.capabilities.add.orValue([]).all(a, a in ['CHOWN', 'KILL'])"),
    change: ["'KILL'", "'KILL', 'SYS_RAWIO'"],
    type: 'standard',
  },
  {
    name: 'some container, not every one, must comply',
    sound:
      baselineBut('Privileged Containers', IMAGES) +
      eachContainer('plain', '!c.?securityContext.privileged.orValue(false)'),
    change: ['all.all(', 'all.exists('],
    type: 'standard',
  },
  {
    name: 'a label switches the rule off',
    sound:
      baselineBut('Host Namespaces') +
      classic(
        'isolated',
        `validate: {pattern: {spec: {=(hostPID): 'false', =(hostIPC): 'false', =(hostNetwork): 'false'}}}\n#`,
      ),
    change: [
      '#',
      `preconditions: {all: [{key: "{{ request.object.metadata.labels.debug || '' }}", operator: NotEquals, value: granted}]}`,
    ],
    type: 'standard',
  },
  {
    name: 'a range of ports is let through',
    sound:
      baselineBut('Host Ports', IMAGES) + classic('no-host-ports', inEveryList(`{=(ports): [{=(hostPort): '0'}]}`)),
    change: [/'0'/g, "'0 | 5000-5010'"],
    type: 'standard',
  },
  {
    name: 'an exception is wider than meant',
    sound: `${classic('restricted', 'validate: {podSecurity: {level: restricted}}')}---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: tools, namespace: default}
spec:
  exceptions: [{policyName: restricted, ruleNames: [rule]}]
  match: {any: [{resources: {kinds: [ConfigMap], names: ['tool-*']}}]}`,
    change: ['[ConfigMap]', '[Pod]'],
    type: 'standard',
    against: 'restricted',
  },
  {
    name: 'a pattern for sysctls is too wide',
    sound: `${baselineBut('Sysctls')}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sysctls}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: ['', apps, batch], apiVersions: [v1], operations: [CREATE], resources: ['*']}
  variables:
    - {name: pod, expression: "object.?spec.jobTemplate.spec.template.or(object.?spec.template).orValue(object)"}
  validations:
    - expression: "variables.pod.?spec.securityContext.sysctls.orValue([]).all(s, s.name.matches('^net[.]ipv4[.]tcp_syncookies$'))"`,
    change: ['tcp_syncookies$', '.*'],
    type: 'standard',
  },
];
