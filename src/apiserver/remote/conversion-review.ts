// Sends a ConversionReview to a CRD's webhook, and checks its response. The messages are kube-apiserver's.
import { randomUUID } from 'node:crypto';
import { errorMessage } from '../../base/errors.ts';
import { formatValue, isObject, type JsonObject } from '../../base/json.ts';
import { decode } from '../../kube/machinery/decode/decode.ts';
import { Field, formatFieldErrors } from '../../kube/machinery/field.ts';
import { OBJECT_META } from '../../kube/machinery/schema/schema.ts';
import { CONVERSION_REVIEW_VERSIONS, type WebhookConversion } from '../../kube/types/apiextensions.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { validateAnnotations, validateLabels } from '../../kube/validation/built-in/metadata.ts';
import { internalError } from '../errors.ts';
import type { WebhookClient } from './webhook-client.ts';

const TIMEOUT_SECONDS = 30;
const KIND = 'ConversionReview';

interface ConversionRequest {
  readonly objects: readonly KubeObject[];
  readonly desiredAPIVersion: string;
}

/** Returns the converted objects, in the same order. Throws a 500 if the webhook fails or its response is invalid. */
export async function reviewConversion(
  client: WebhookClient,
  webhook: WebhookConversion | undefined,
  request: ConversionRequest,
): Promise<KubeObject[]> {
  const { objects, desiredAPIVersion } = request;
  const subject = `conversion webhook for ${objects[0]?.apiVersion}, Kind=${objects[0]?.kind}`;
  const converted = await send(client, webhook, request).catch((error: unknown) => {
    throw internalError(`${subject} failed: ${errorMessage(error)}`);
  });
  if (converted.length !== objects.length)
    throw internalError(`${subject} returned ${converted.length} objects, expected ${objects.length}`);
  return objects.map((original, index) => {
    try {
      return acceptObject({ ...original, apiVersion: desiredAPIVersion }, converted[index]);
    } catch (error) {
      throw internalError(`${subject} returned invalid object at index ${index}: ${errorMessage(error)}`);
    }
  });
}

async function send(
  client: WebhookClient,
  webhook: WebhookConversion | undefined,
  request: ConversionRequest,
): Promise<unknown[]> {
  const version = webhook?.conversionReviewVersions.find((each) => CONVERSION_REVIEW_VERSIONS.includes(each));
  if (!webhook?.clientConfig) throw new Error('the CRD has no spec.conversion.webhook.clientConfig');
  if (!version) throw new Error('no supported conversion review versions');
  const [apiVersion, uid] = [`apiextensions.k8s.io/${version}`, randomUUID()];
  const review = { kind: KIND, apiVersion, request: { uid, ...request } };
  const answer = await client.post(webhook.clientConfig, review, TIMEOUT_SECONDS);

  // A v1beta1 webhook need not repeat the type or the UID.
  const isStrict = version === 'v1';
  if (isStrict && (answer.apiVersion !== apiVersion || answer.kind !== KIND)) {
    const got = `${textOf(answer.apiVersion) || '/'}, Kind=${textOf(answer.kind)}`;
    throw new Error(`expected webhook response of ${apiVersion}, Kind=${KIND}, got ${got}`);
  }
  const { response } = answer;
  if (!isObject(response)) throw new Error('no response provided');
  if (isStrict && response.uid !== uid)
    throw new Error(`expected response.uid="${uid}", got ${formatValue(textOf(response.uid))}`);
  const { status, message }: JsonObject = isObject(response.result) ? response.result : {};
  if (status !== 'Success')
    throw new Error(textOf(message) || `response.result.status was '${textOf(status)}', not 'Success'`);
  return Array.isArray(response.convertedObjects) ? (response.convertedObjects as unknown[]) : [];
}

/** Of the metadata, a webhook may change the labels and annotations. Other changes are errors, or are discarded. */
function acceptObject({ apiVersion, kind, metadata = {} }: KubeObject, converted: unknown): KubeObject {
  if (!isObject(converted)) throw new Error('it is not a JSON object');
  if (converted.apiVersion !== apiVersion)
    throw new Error(`invalid groupVersion (expected ${apiVersion}, received ${textOf(converted.apiVersion)})`);
  if (converted.kind !== kind) throw new Error(`invalid kind (expected ${kind}, received ${textOf(converted.kind)})`);
  const sent: JsonObject = isObject(converted.metadata) ? converted.metadata : {};
  for (const key of ['name', 'namespace', 'uid'] as const) {
    const [before, after] = [metadata[key] ?? '', textOf(sent[key])];
    if (before !== after) throw new Error(`must have the same ${key === 'uid' ? 'UID' : key}: ${before} != ${after}`);
  }

  const changed = { labels: sent.labels, annotations: sent.annotations };
  const { object, errors } = decode(changed, { schema: { $ref: OBJECT_META } });
  const { labels, annotations } = object as typeof metadata;
  const field = new Field({ metadata: { labels, annotations } }).at('metadata');
  field.when('labels', validateLabels);
  field.when('annotations', validateAnnotations);
  if (errors.length + field.errors.length > 0) throw new Error(formatFieldErrors([...errors, ...field.errors]));
  return { ...converted, metadata: { ...metadata, labels, annotations } };
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : '';
}
