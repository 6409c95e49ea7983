import type { IncomingMessage, ServerResponse } from 'node:http';
import type { PodAccess } from '../../client/pod-access.ts';
import type { Metrics } from '../../cmd/daemon/metrics/metrics.ts';
import type { Tokens } from '../authn/tokens.ts';
import type { Rbac } from '../authz/rbac.ts';
import type { User } from '../guards.ts';
import type { Limits } from '../limits.ts';
import type { Backend } from '../registry/generic/operation.ts';
import type { Parameters } from './parameters.ts';
import type { Route } from './route.ts';

export interface Services {
  readonly backend: Backend;
  readonly pods: () => PodAccess;
  readonly rbac: Rbac;
  readonly tokens: Tokens;
  readonly limits: Limits;
  readonly metrics?: Pick<Metrics, 'render'>;
  readonly onWarning: (error: unknown) => void;
}

/** A request for a resource, from a sender who may make it. */
export interface Call extends Services {
  readonly request: IncomingMessage;
  readonly route: Route;
  readonly verb: string;
  readonly parameters: Parameters;
  readonly user: User;
  /** Throws unless the sender may also use this verb on the same object. */
  readonly demand: (verb: string) => void;
  /** Aborts when the client has gone. */
  readonly signal: AbortSignal;
  readonly warn: (message: string) => void;
}

/** A JSON body, or a function that writes the body itself and takes its time. */
export type Answer =
  | { readonly code?: number; readonly contentType?: string; readonly body: unknown }
  | {
      readonly code?: number;
      readonly contentType: string;
      readonly stream: (response: ServerResponse) => Promise<void>;
    };
