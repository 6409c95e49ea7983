import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { PodAccess } from '../../../client/pod-access.ts';
import type { Aggregator } from '../../aggregator/aggregator.ts';
import type { ServiceAccountTokens } from '../../authn/tokens.ts';
import type { UserInfo } from '../../authn/user.ts';
import type { RbacAuthorizer } from '../../authz/rbac.ts';
import type { Kind } from '../../registry/kinds.ts';
import type { Registry } from '../../registry/operation.ts';
import type { QueryParameters, RequestInfo } from './info.ts';

/** What every handler can use. */
export interface HandlerOptions {
  readonly registry: Registry;
  readonly aggregator: Aggregator;
  readonly rbac: RbacAuthorizer;
  readonly tokens: ServiceAccountTokens;
  /** Returns the kubelet's logs, exec and metrics. Throws `unavailable`, with the reason, while the kubelet isn't running. */
  readonly pods: () => PodAccess;
  /** Served at `/metrics`. */
  readonly metrics?: { render(): Promise<{ contentType: string; text: string }> };
  /** Logs a failure that is not the client's fault. */
  readonly onWarning: (error: unknown) => void;
}

/** An authenticated and authorized request for a resource. */
export interface RequestContext extends HandlerOptions, RequestInfo {
  readonly request: IncomingMessage;
  readonly query: QueryParameters;
  readonly user: UserInfo;
  /** Throws unless the user may also use this verb on the same object. */
  readonly assertAllowed: (verb: string) => void;
  /** Tells flow control that the request is about to wait for this webhook. */
  readonly onWebhookCall: (name: string) => void;
  /** Aborts when the response has ended or the client has disconnected. */
  readonly signal: AbortSignal;
  /** Adds a `Warning` header to the response. */
  readonly warn: (message: string) => void;
}

/** A request whose path has been resolved to a kind. */
export interface ResourceContext extends RequestContext {
  readonly kind: Kind;
}

/** What a handler returns: a value to send as JSON, or a function that streams the body. */
export type Reply = { readonly code?: number; readonly contentType?: string } & (
  | { readonly body: unknown }
  | {
      readonly stream: (response: ServerResponse) => Promise<void>;
      /** Replaces the API's own headers, as for a proxied response. */
      readonly headers?: OutgoingHttpHeaders;
    }
);

/** A reply whose body isn't JSON. */
export function rawReply(contentType: string, content: string | Uint8Array): Reply {
  return { contentType, stream: async (response) => void response.end(content) };
}
