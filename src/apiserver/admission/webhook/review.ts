// The AdmissionReview protocol: what a webhook is sent, and what it must answer.
import { randomUUID } from 'node:crypto';
import { hasCode, LxpodError, wrapError } from '../../../base/errors.ts';
import { isObject, type JsonObject, tryParseJson } from '../../../base/json.ts';
import { StatusError } from '../../../client/status-error.ts';
import { decode } from '../../../kube/machinery/decode/decode.ts';
import { Field, formatFieldErrors } from '../../../kube/machinery/field.ts';
import type { Schema } from '../../../kube/machinery/schema/schema.ts';
import { toAdmissionRequest } from '../../../kube/policy/engine/request.ts';
import type { PolicyRequest } from '../../../kube/policy/engine/types.ts';
import {
  ADMISSION_REVIEW_VERSIONS,
  type AdmissionResponse,
  MAX_WEBHOOK_TIMEOUT_SECONDS,
  type Webhook,
} from '../../../kube/types/admission.ts';
import type { Status } from '../../../kube/types/meta.ts';
import { validateAgainstSchema } from '../../../kube/validation/custom/schema.ts';
import { SUCCESS } from '../../errors.ts';
import type { WebhookClient } from '../../remote/webhook-client.ts';

export type Phase = 'mutating' | 'validating';

/** A webhook's answer, with its patch decoded. */
export type Answer = Omit<AdmissionResponse, 'patch'> & { readonly patch: readonly unknown[] };

const V1 = 'admission.k8s.io/v1';
const [FLAG, TEXT] = [{ type: 'boolean' }, { type: 'string' }];
const RESPONSE: Schema = {
  type: 'object',
  properties: { uid: TEXT, allowed: FLAG, patch: TEXT, patchType: TEXT, warnings: { type: 'array', items: TEXT } },
};
const STATUS: Schema = { $ref: 'io.k8s.apimachinery.pkg.apis.meta.v1.Status' };

/** Asks a webhook about a request. Throws if it can't be reached or breaks the protocol, but not if it denies. */
export async function review(
  client: WebhookClient,
  { webhook, phase }: { webhook: Webhook; phase: Phase },
  request: PolicyRequest,
  signal?: AbortSignal,
): Promise<Answer> {
  const { admissionReviewVersions, clientConfig, timeoutSeconds = 0 } = webhook;
  const version = admissionReviewVersions.find((each) => ADMISSION_REVIEW_VERSIONS.includes(each));
  if (!version) throw new LxpodError('invalid', 'webhook does not accept known AdmissionReview versions (v1, v1beta1)');
  const uid = randomUUID();
  const { object = null, oldObject = null } = request;
  const sent = {
    kind: 'AdmissionReview',
    apiVersion: `admission.k8s.io/${version}`,
    request: { ...toAdmissionRequest(request), uid, object, oldObject },
  };
  // A configuration from version 0.2.0 may have any timeout.
  const seconds = Math.min(Math.max(timeoutSeconds, 1), MAX_WEBHOOK_TIMEOUT_SECONDS);
  const answer = await client.post(clientConfig, sent, seconds, signal).catch((error: unknown) => {
    throw hasCode(error, 'cancelled') ? error : wrapError('failed', 'failed to call webhook', error);
  });

  const response = decodeResponse(answer);
  // Only v1 is checked. A v1beta1 webhook need not return the UID, nor name the type of its patch.
  const problem = version === 'v1' && findV1Problem(answer, response, { uid, phase });
  if (problem) throw invalidResponse(problem);
  const isPatched = phase === 'mutating' && response.allowed && response.patch;
  if (isPatched && version === 'v1' && response.patchType !== 'JSONPatch')
    throw new LxpodError('failed', `unsupported patch type "${response.patchType}"`);
  const patch = isPatched ? tryParseJson(Buffer.from(isPatched, 'base64').toString()) : null;
  if (patch !== null && !Array.isArray(patch))
    throw new LxpodError('failed', 'received undecodable patch in webhook response: it must be a JSON array');
  return { ...response, patch: patch ?? [] };
}

function invalidResponse(problem: string): LxpodError {
  return new LxpodError('failed', `received invalid webhook response: ${problem}`);
}

function decodeResponse({ response }: JsonObject): AdmissionResponse {
  if (!isObject(response)) throw invalidResponse('webhook response was absent');
  const { status, ...others } = response;
  const fields = new Field(Object.fromEntries(Object.entries(others).filter(([, value]) => value !== null)));
  validateAgainstSchema(fields, RESPONSE);
  const decoded = decode<Status>(status ?? {}, { schema: STATUS });
  const errors = [...fields.errors, ...decoded.errors.filter(({ type }) => type !== 'Unknown')];
  if (errors.length > 0) throw invalidResponse(formatFieldErrors(errors));
  return { ...fields.value, status: decoded.object };
}

function findV1Problem(
  { apiVersion = '', kind = '' }: { apiVersion?: unknown; kind?: unknown },
  { uid = '', patch, patchType }: AdmissionResponse,
  expected: { uid: string; phase: Phase },
): string | undefined {
  if (uid !== expected.uid) return `expected response.uid="${expected.uid}", got ${JSON.stringify(uid)}`;
  if (apiVersion !== V1 || kind !== 'AdmissionReview')
    return `expected webhook response of ${V1}, Kind=AdmissionReview, got ${String(apiVersion) || '/'}, Kind=${String(kind)}`;
  if (!patch && patchType === undefined) return undefined;
  if (expected.phase === 'validating')
    return `validating webhook may not return response.${patch ? 'patch' : 'patchType'}`;
  if (patchType === undefined) return 'webhook returned response.patch but not response.patchType';
  return patch ? undefined : 'webhook returned response.patchType but not response.patch';
}

/** The error for the client when a webhook has denied its request. The webhook chooses the code and the reason. */
export function denial(webhookName: string, status: Status = {}): StatusError {
  const { code = 0, message, reason, details } = status;
  const explanation = message || reason ? `: ${message || reason}` : ' without explanation';
  return new StatusError({
    ...SUCCESS,
    status: 'Failure',
    message: `admission webhook "${webhookName}" denied the request${explanation}`,
    reason,
    details,
    code: code >= 400 && code <= 999 ? code : 400,
  });
}
