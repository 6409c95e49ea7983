// Forwards the requests for an APIService's group version to its extension server, which admits and stores on its own.
import type { IncomingMessage } from 'node:http';
import { isAvailable, type RemoteApiService } from '../../../kube/types/apiregistration.ts';
import type { Aggregator } from '../../aggregator/aggregator.ts';
import type { UserInfo } from '../../authn/user.ts';
import { serviceUnavailable, statusError } from '../../errors.ts';
import { LIMITS } from '../../limits.ts';
import { type Backend, endToEndHeaders, forward, forwardUpgrade, relay } from '../../remote/reverse-proxy.ts';
import type { Reply } from '../request/context.ts';
import type { Connector } from './pod-streams.ts';

/** An authenticated and authorized request for an extension server. */
export interface AggregatedRequest {
  readonly aggregator: Aggregator;
  readonly apiService: RemoteApiService;
  readonly request: IncomingMessage;
  readonly user: UserInfo;
  readonly signal: AbortSignal;
  /** Whether it is a watch or another stream, which may be silent for any length of time. */
  readonly isStream: boolean;
}

export async function serveAggregated(aggregated: AggregatedRequest): Promise<Reply> {
  const response = await forward(aggregated.request, findBackend(aggregated));
  const { statusCode: code = 0, headers } = response;
  // The client would follow it with its credentials.
  if (code >= 300 && code < 400 && headers.location) {
    response.destroy();
    throw statusError(502, 'InternalError', 'the backend attempted to redirect this request, which is not permitted');
  }
  return { code, headers: endToEndHeaders(response), stream: (client) => relay(response, client) };
}

export function connectAggregated(aggregated: AggregatedRequest): Promise<Connector> {
  return forwardUpgrade(aggregated.request, findBackend(aggregated));
}

function findBackend({ aggregator, apiService, request, user, signal, isStream }: AggregatedRequest): Backend {
  if (!isAvailable(apiService)) {
    const reason =
      apiService.status?.conditions?.find(({ type }) => type === 'Available')?.message ?? 'not checked yet';
    throw serviceUnavailable(`the APIService ${apiService.metadata?.name} is unavailable: ${reason}`);
  }
  const timeout = isStream ? undefined : LIMITS.backendTimeoutMs;
  return { ...aggregator.backend(apiService, user), path: request.url, signal, timeout };
}
