import type { IncomingMessage, ServerResponse } from 'node:http';
import type { PodAccess } from '../../../client/pod-access.ts';
import type { ServiceAccountTokens } from '../../authn/tokens.ts';
import type { UserInfo } from '../../authn/user.ts';
import type { RbacAuthorizer } from '../../authz/rbac.ts';
import type { Registry } from '../../registry/operation.ts';
import type { RequestInfo } from './info.ts';
import type { QueryParameters } from './parameters.ts';

export interface HandlerOptions {
  readonly registry: Registry;
  readonly pods: () => PodAccess;
  readonly rbac: RbacAuthorizer;
  readonly tokens: ServiceAccountTokens;
  readonly metrics?: { render(): Promise<{ contentType: string; text: string }> };
  readonly onWarning: (error: unknown) => void;
}

/** A request for a resource, from a sender who may make it. */
export interface RequestContext extends HandlerOptions {
  readonly request: IncomingMessage;
  readonly info: RequestInfo;
  readonly verb: string;
  readonly parameters: QueryParameters;
  readonly user: UserInfo;
  /** Throws unless the sender may also use this verb on the same object. */
  readonly assertAllowed: (verb: string) => void;
  /** Aborts when the client has gone. */
  readonly signal: AbortSignal;
  readonly warn: (message: string) => void;
}

/** A JSON body, or a function that writes the body itself and takes its time. */
export type Reply =
  | { readonly code?: number; readonly contentType?: string; readonly body: unknown }
  | {
      readonly code?: number;
      readonly contentType: string;
      readonly stream: (response: ServerResponse) => Promise<void>;
    };
