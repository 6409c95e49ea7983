// Cases written without regard to how the fuzzer works. A `hard` case is the only one to need some part of the fuzzer.
import { ALL, baselineBut, cel, classic, eachContainer, EVERY, IMAGES, inEveryList } from './parts.ts';

const denyEach = (key, operator, value) => `
validate:
  foreach:
    - list: '${ALL}'
      deny: {conditions: {all: [{key: "{{ ${key} }}", operator: ${operator}, value: ${value}}]}}`;

const restrictedBut = (control, more = '') => baselineBut(control, more).replace('baseline', 'restricted');

const admission = (name, rules, expression) => `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ${name}}
spec:
  matchConstraints: {resourceRules: ${rules}}
  variables:
    - {name: pod, expression: "object.?spec.jobTemplate.spec.template.or(object.?spec.template).orValue(object)"}
  validations: [{expression: "${expression}"}]
`;
const WORKLOADS = `[
    {apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, replicationcontrollers]},
    {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]},
    {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}]`;

const NO_HOST_PATH = `validate: {pattern: {spec: {=(volumes): [{X(hostPath): 'null'}]}}}`;
const NOT_PRIVILEGED = `{=(securityContext): {=(privileged): 'false'}}`;

export const SECOND = [
  {
    name: 'AnyNotIn becomes AllNotIn',
    sound:
      baselineBut('Capabilities', IMAGES) +
      classic(
        'few',
        `validate: {deny: {conditions: {all: [{key: '{{ ${ALL}.securityContext.capabilities.add[] }}', operator: AnyNotIn, value: [CHOWN, KILL]}]}}}`,
      ),
    change: ['AnyNotIn', 'AllNotIn'],
    type: 'standard',
  },
  {
    name: 'any condition becomes all of them',
    sound:
      baselineBut('Host Namespaces') +
      classic(
        'isolated',
        `validate:
  deny:
    conditions:
      any:
        - {key: '{{ request.object.spec.hostPID || \`false\` }}', operator: Equals, value: true}
        - {key: '{{ request.object.spec.hostIPC || \`false\` }}', operator: Equals, value: true}
        - {key: '{{ request.object.spec.hostNetwork || \`false\` }}', operator: Equals, value: true}`,
      ),
    change: [/any:\n/, 'all:\n'],
    type: 'standard',
  },
  {
    name: 'namespaces are excluded by a wildcard',
    sound: baselineBut('HostPath Volumes') + classic('no-host-path', `${NO_HOST_PATH}\n#`),
    change: ['#', `exclude: {any: [{resources: {namespaces: ['ci-*-runners']}}]}`],
    type: 'standard',
  },
  {
    name: 'two labels together are excluded',
    sound: baselineBut('HostPath Volumes') + classic('no-host-path', `${NO_HOST_PATH}\n#`),
    change: [
      '#',
      'exclude: {any: [{resources: {selector: {matchLabels: {tier: node}, matchExpressions: [{key: corp.example/agent, operator: In, values: [logs]}]}}}]}',
    ],
    type: 'standard',
  },
  {
    name: 'a trusted image may be privileged',
    sound:
      baselineBut('Privileged Containers', IMAGES) +
      eachContainer('plain', '!c.?securityContext.privileged.orValue(false)'),
    change: ['all(c, ', "all(c, c.image.matches('^tools[.]example/(net|disk)-[a-z]{3,}:v[0-9]+$$') || "],
    type: 'standard',
  },
  {
    name: 'a folder of the host is allowed',
    hard: true,
    sound:
      baselineBut('HostPath Volumes') +
      cel('volumes', `validations: [{expression: "object.spec.?volumes.orValue([]).all(v, !has(v.hostPath))"}]`),
    change: [
      '!has(v.hostPath)',
      "!has(v.hostPath) || (v.hostPath.path.startsWith('/srv/') && v.hostPath.path.endsWith('/cache'))",
    ],
    type: 'standard',
  },
  {
    name: 'a required field becomes optional',
    sound:
      restrictedBut('Privilege Escalation', IMAGES) +
      classic('no-escalation', inEveryList(`{securityContext: {allowPrivilegeEscalation: 'false'}}`)),
    change: [/allowPrivilegeEscalation/g, '=(allowPrivilegeEscalation)'],
    type: 'standard',
    against: 'restricted',
  },
  {
    name: 'a bound is off by one',
    sound:
      restrictedBut('Running as Non-root user', IMAGES).replace(
        '}]}}',
        '}, {controlName: Running as Non-root user}]}}',
      ) +
      cel(
        'no-root',
        `validations: [{expression: "([object.spec] + ${EVERY}).all(c, c.?securityContext.runAsUser.orValue(1) > 0)"}]`,
      ),
    change: ['> 0', '>= 0'],
    type: 'standard',
    against: 'restricted',
  },
  {
    name: 'a kind of volume joins the allowed ones',
    hard: true,
    sound:
      restrictedBut('Volume Types') +
      classic(
        'volumes',
        `validate: {deny: {conditions: {all: [{key: "{{ request.object.spec.volumes[].keys(@)[] || '' }}", operator: AnyNotIn, value: [name, configMap, emptyDir, secret, '']}]}}}`,
      ),
    change: ['secret,', 'secret, iscsi,'],
    type: 'standard',
    against: 'restricted',
  },
  {
    name: 'a further alternative in anyPattern',
    sound:
      baselineBut('Host Namespaces') +
      classic(
        'isolated',
        `validate:\n  anyPattern:\n    - spec: {=(hostPID): 'false', =(hostIPC): 'false', =(hostNetwork): 'false'}\n#`,
      ),
    change: ['#', `    - spec: {serviceAccountName: 'monitor-?*', priorityClassName: system-node-critical}`],
    type: 'standard',
  },
  {
    name: 'a large Pod is skipped',
    sound:
      baselineBut('Privileged Containers', IMAGES) +
      eachContainer('plain', '!c.?securityContext.privileged.orValue(false)'),
    change: [
      '  validations:',
      "  matchConditions: [{name: small, expression: 'size(object.spec.containers) < 4'}]\n  validations:",
    ],
    type: 'standard',
  },
  {
    name: 'an exclusion of one image is added',
    hard: true,
    sound: classic('baseline', 'validate: {podSecurity: {level: baseline}}'),
    change: [
      'baseline}}',
      "baseline, exclude: [{controlName: SELinux, images: ['*/storage-driver:*'], restrictedField: 'spec.containers[*].securityContext.seLinuxOptions.type', values: [spc_t]}]}}",
    ],
    type: 'standard',
  },
  {
    name: 'a sidecar is skipped by its name',
    sound:
      baselineBut('Privileged Containers', IMAGES) +
      classic('plain', denyEach('element.securityContext.privileged || `false`', 'Equals', 'true')),
    change: [
      '  deny: {',
      `  preconditions: {all: [{key: "{{ split(element.name, '-')[-1] }}", operator: NotEquals, value: proxy}]}\n            deny: {`,
    ],
    type: 'standard',
  },
  {
    name: 'StatefulSets are left out of a list of resources',
    sound: admission('own-dns', WORKLOADS, '!has(variables.pod.spec.hostAliases)'),
    change: [', statefulsets', ''],
    type: 'moved',
  },
  {
    name: 'a field is misspelt for ephemeral containers only',
    sound: classic('no-privileged', inEveryList(NOT_PRIVILEGED)),
    change: [/(ephemeralContainers.*)privileged/, '$1priviledged'],
    type: 'moved',
  },
  {
    name: 'init containers get a looser test',
    sound: classic(
      'no-secret-env',
      `validate:
  cel:
    expressions:
      - expression: "(object.spec.containers + object.spec.?ephemeralContainers.orValue([])).all(c, c.?env.orValue([]).all(e, !e.?valueFrom.secretKeyRef.hasValue()) && c.?envFrom.orValue([]).all(e, !has(e.secretRef)))"
      - expression: "object.spec.?initContainers.orValue([]).all(c, c.?env.orValue([]).all(e, !e.?valueFrom.secretKeyRef.hasValue()) && c.?envFrom.orValue([]).all(e, !has(e.secretRef)))"`,
    ),
    change: [/(initContainers.*) && .*"/, '$1)"'],
    type: 'moved',
  },
  {
    name: 'an image is assumed to have a tag',
    sound: eachContainer('no-latest', "!c.image.contains(':') || c.image.split(':')[1] != 'latest'"),
    change: ["!c.image.contains(':') || ", ''],
    type: 'error',
  },
  {
    name: 'a mutation copies an annotation into a label',
    hard: true,
    sound: classic(
      'owner',
      `mutate: {patchStrategicMerge: {metadata: {annotations: {owner: "{{ request.object.metadata.annotations.contact || 'nobody' }}"}}}}`,
      'ConfigMap',
    ),
    change: ['{annotations: {owner', '{labels: {owner'],
    type: 'invalid-mutation',
  },
  {
    name: 'a JSON patch adds a toleration each time',
    sound: classic(
      'spot',
      `preconditions: {all: [{key: spot, operator: AnyNotIn, value: '{{ request.object.spec.tolerations[].key || \`[]\` }}'}]}
mutate: {patchesJson6902: '[{op: add, path: /spec/tolerations/-, value: {key: spot, operator: Exists}}]'}`,
    ),
    change: ['key: spot, operator: AnyNotIn', 'key: Spot, operator: AnyNotIn'],
    type: 'unstable-mutation',
  },
  {
    name: 'two tests that exclude each other are joined by and',
    hard: true,
    sound: cel(
      'hosts',
      `validations: [{expression: "!object.spec.?rules.orValue([]).exists(r, r.?host.orValue('').startsWith('*.') || r.?host.orValue('').startsWith('admin.'))"}]`,
    )
      .replace("['']", '[networking.k8s.io]')
      .replace('[pods]', '[ingresses]'),
    change: [' || ', ' && '],
    type: 'never-fires',
  },
  {
    name: 'one branch of anyPattern forgets init containers',
    hard: true,
    sound: classic(
      'non-root',
      `validate:
  anyPattern:
    - spec:
        securityContext: {runAsNonRoot: true}
        =(initContainers): &unless [{=(securityContext): {=(runAsNonRoot): true}}]
        =(ephemeralContainers): *unless
        containers: *unless
    - spec:
        =(initContainers): &each [{securityContext: {runAsNonRoot: true}}]
        =(ephemeralContainers): *each
        containers: *each`,
    ),
    change: ['=(initContainers)', '=(initContainer)'],
    type: 'moved',
  },
];
