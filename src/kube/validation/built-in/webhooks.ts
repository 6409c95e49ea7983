// MutatingWebhookConfiguration and ValidatingWebhookConfiguration.
import { checkExpression } from '../../cel/checker.ts';
import { Environment } from '../../cel/environment.ts';
import { AUTHORIZATION, AUTHORIZER_VARIABLES } from '../../cel/library/authorizer.ts';
import type { Field, Format } from '../../machinery/field.ts';
import { dns1035Label, dnsSubdomain, qualifiedName } from '../../machinery/formats.ts';
import type { Schema } from '../../machinery/schema/schema.ts';
import {
  ADMISSION_REVIEW_VERSIONS,
  MAX_WEBHOOK_TIMEOUT_SECONDS,
  NO_SIDE_EFFECTS,
  type Webhook,
  type WebhookClientConfig,
  type WebhookConfiguration,
} from '../../types/admission.ts';
import type { Part } from '../../types/meta.ts';
import { validateLabelSelector } from './metadata.ts';

const MAX_MATCH_CONDITIONS = 64;
const URL_FORM = '; desired format: https://host[/path]';

/** A match condition may use less than a policy's expressions, whose environment evaluates it. */
const MATCH_CONDITIONS = new Environment({
  variables: ['object', 'oldObject', 'request', 'namespaceObject', ...AUTHORIZER_VARIABLES],
  libraries: [AUTHORIZATION],
});

const TEXT: Schema = { type: 'string' };
const TEXTS: Schema = { type: 'array', items: TEXT };
const KIND: Schema = { type: 'object', properties: { group: TEXT, version: TEXT, kind: TEXT } };
const RESOURCE: Schema = { type: 'object', properties: { group: TEXT, version: TEXT, resource: TEXT } };
/** The type of the variable `request`. The objects are of any kind, and so have none. */
const REQUEST: Schema = {
  type: 'object',
  properties: {
    kind: KIND,
    resource: RESOURCE,
    subResource: TEXT,
    requestKind: KIND,
    requestResource: RESOURCE,
    requestSubResource: TEXT,
    name: TEXT,
    namespace: TEXT,
    operation: TEXT,
    userInfo: {
      type: 'object',
      properties: { username: TEXT, uid: TEXT, groups: TEXTS, extra: { type: 'object', additionalProperties: TEXTS } },
    },
    dryRun: { type: 'boolean' },
    options: {},
  },
};

/** A mistake that showed only in evaluation would fail every request that the webhook's rules match. */
const wellTypedCondition: Format = (source) => {
  const { errors, type = 'boolean' } = checkExpression(source, { request: REQUEST });
  if (errors.length > 0) return `compilation failed: ${errors.join(', ')}`;
  return type === 'boolean' ? undefined : 'must evaluate to bool';
};

const webhookName: Format = (name) =>
  dnsSubdomain(name) ??
  (name.split('.').length < 3 ? 'should be a domain with at least three segments separated by dots' : undefined);

export function validateWebhookConfiguration(configuration: Field<WebhookConfiguration>): void {
  const names = new Set<string>();
  for (const webhook of configuration.list('webhooks')) {
    validateWebhook(webhook);
    if (webhook.value.name) webhook.at('name').unique(names);
  }
}

function validateWebhook(webhook: Field<Webhook>): void {
  webhook.at('name').requireMatch(webhookName);
  for (const rule of webhook.list('rules')) validateRule(rule);
  webhook.at('failurePolicy').oneOf(['Fail', 'Ignore']);
  webhook.at('matchPolicy').oneOf(['Equivalent', 'Exact']);
  const sideEffects = webhook.at('sideEffects');
  if (sideEffects.require(`must specify one of ${NO_SIDE_EFFECTS.join(', ')}`)) sideEffects.oneOf(NO_SIDE_EFFECTS);
  webhook.when('timeoutSeconds', (timeout) => {
    if (timeout.value < 1 || timeout.value > MAX_WEBHOOK_TIMEOUT_SECONDS)
      timeout.invalid(`the timeout value must be between 1 and ${MAX_WEBHOOK_TIMEOUT_SECONDS} seconds`);
  });
  validateLabelSelector(webhook.at('namespaceSelector'));
  validateLabelSelector(webhook.at('objectSelector'));
  webhook.at('reinvocationPolicy').oneOf(['IfNeeded', 'Never']);
  validateWebhookClientConfig(webhook.at('clientConfig').or({}));
  validateMatchConditions(webhook.at('matchConditions'));
  validateReviewVersions(webhook.at('admissionReviewVersions'));
}

function validateRule(rule: Field<Part<Webhook, 'rules'>>): void {
  const lists = { operations: 'operations', apiGroups: 'API groups', apiVersions: 'API versions' } as const;
  for (const key of ['operations', 'apiGroups', 'apiVersions'] as const) {
    const list = rule.at(key).or([]);
    if (list.require() && list.value.length > 1 && list.value.includes('*'))
      list.invalid(`if '*' is present, must not specify other ${lists[key]}`);
  }
  for (const operation of rule.list('operations')) operation.oneOf(['*', 'CONNECT', 'CREATE', 'DELETE', 'UPDATE']);
  for (const version of rule.list('apiVersions')) version.require();
  validateResources(rule.at('resources').or([]));
  rule.at('scope').oneOf(['*', 'Cluster', 'Namespaced']);
}

function validateResources(resources: Field<string[]>): void {
  resources.require();
  const earlier = new Set<string>();
  for (const item of resources.items()) {
    const [resource, subresource] = item.value.split('/');
    const wildcards = item.require() && subresource !== undefined ? [`${resource}/*`, `*/${subresource}`] : [];
    for (const wildcard of wildcards)
      if (earlier.has(wildcard)) item.invalid(`if '${wildcard}' is present, must not specify ${item.value}`);
    earlier.add(item.value);
  }
  if (earlier.has('*/*') && resources.value.length > 1)
    resources.invalid("if '*/*' is present, must not specify other resources");
  // Kubernetes looks only at the last resource without a subresource, so it accepts `[pods, '*']`.
  if (earlier.has('*') && resources.value.findLast((each) => each && !each.includes('/')) !== '*')
    resources.invalid("if '*' is present, must not specify other resources without subresources");
}

/** A CRD's conversion webhook has the same rules. */
export function validateWebhookClientConfig(config: Field<WebhookClientConfig>): void {
  const { url, service } = config.value;
  if ((url === undefined) === (service === undefined))
    return config.required('exactly one of url or service is required');
  config.when('url', validateUrl);
  config.when('service', (reference) => {
    reference.at('name').require();
    reference.at('namespace').require();
    const { port = 443 } = reference.value;
    if (port < 1 || port > 65_535)
      reference.at('port').invalid('port is not valid: must be between 1 and 65535, inclusive');
    reference.when('path', validatePath);
  });
}

function validateUrl(url: Field<string>): void {
  const [, scheme = '', user, host = '', query, fragment] =
    /^(?:([a-z][a-z\d+.-]*):)?(?:\/\/(?:([^/?#]*)@)?([^/?#]*))?[^?#]*(?:\?([^#]*))?(?:#(.*))?$/is.exec(url.value) ?? [];
  if (host && !URL.canParse(`https://${host}`)) return url.required(`url must be a valid URL${URL_FORM}`);
  if (scheme.toLowerCase() !== 'https') url.with(scheme).invalid(`'https' is the only allowed URL scheme${URL_FORM}`);
  if (!host) url.with(host).invalid(`host must be specified${URL_FORM}`);
  if (user !== undefined) url.with(user).invalid('user information is not permitted in the URL');
  if (fragment) url.with(fragment).invalid('fragments are not permitted in the URL');
  if (query) url.with(query).invalid('query parameters are not permitted in the URL');
}

function validatePath(path: Field<string>): void {
  if (path.value === '' || path.value === '/') return;
  if (!path.value.startsWith('/')) path.invalid("must start with a '/'");
  for (const [index, segment] of path.value.slice(1).replace(/\/$/, '').split('/').entries()) {
    const problem = dnsSubdomain(segment);
    if (problem) path.invalid(`segment[${index}]${segment ? `: ${problem}` : ' may not be empty'}`);
  }
}

function validateMatchConditions(conditions: Field<Webhook['matchConditions']>): void {
  conditions.atMostItems(MAX_MATCH_CONDITIONS);
  const names = new Set<string>();
  for (const condition of conditions.items()) {
    const expression = condition.at('expression').with(condition.value.expression?.trim());
    expression.requireMatch((source) => MATCH_CONDITIONS.check(source) ?? wellTypedCondition(source));
    condition.at('name').requireMatch(qualifiedName);
    if (condition.value.name) condition.at('name').unique(names);
  }
}

function validateReviewVersions(versions: Field<string[] | undefined>): void {
  const known = ADMISSION_REVIEW_VERSIONS.join(', ');
  if (!versions.require(`must specify one of ${known}`)) return;
  const seen = new Set<string>();
  for (const version of versions.items()) {
    if (seen.has(version.value)) version.invalid('duplicate version');
    else version.match(dns1035Label);
    seen.add(version.value);
  }
  if (!ADMISSION_REVIEW_VERSIONS.some((version) => seen.has(version)))
    versions.invalid(`must include at least one of ${known}`);
}
