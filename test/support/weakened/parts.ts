// What the sound policies are put together from.

export const classic = (name, body, kind = 'Pod') => `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: ${name}, annotations: {}}
spec:
  validationFailureAction: Enforce
  rules:
    - name: rule
      match: {any: [{resources: {kinds: [${kind}]}}]}
      ${body.trim().replaceAll('\n', '\n      ')}
`;

export const EVERY =
  'object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])';
export const ALL = 'request.object.spec.[containers, initContainers, ephemeralContainers][]';

export const cel = (name, body, kind = 'ValidatingPolicy') => `
apiVersion: policies.kyverno.io/v1
kind: ${kind}
metadata: {name: ${name}}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  ${body.trim().replaceAll('\n', '\n  ')}
`;

export const eachContainer = (name, test) =>
  cel(
    name,
    `variables: [{name: all, expression: "${EVERY}"}]\nvalidations: [{expression: "variables.all.all(c, ${test})"}]`,
  );

export const inEveryList = (pattern) => `
validate:
  pattern:
    spec:
      containers: [${pattern}]
      =(initContainers): [${pattern}]
      =(ephemeralContainers): [${pattern}]`;

/** The baseline standard, but for one control that the policy beside it enforces. */
export const baselineBut = (control, more = '') =>
  `${classic('rest', `validate: {podSecurity: {level: baseline, exclude: [{controlName: ${control}${more}}]}}`)}---`;
export const IMAGES = ", images: ['*']";
