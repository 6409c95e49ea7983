// The types that all kinds of policy share: the request, the lookups, and the responses of rules. Where Kyverno's
// engine API has a name for a thing, the same name is used here.
import type { JsonObject } from '../../../base/json.ts';
import type { Authorize } from '../../cel/library/authorizer.ts';
import type { PathSegment } from '../../machinery/field.ts';
import type { KubeObject } from '../../types/meta.ts';

/** An object of any kind. It is never modified: a mutation returns a new one, which may share parts with it. */
export type AnyObject = KubeObject & JsonObject;

export type Operation = 'CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT';

/** The part of discovery's `Resource` that policies match on. */
export interface ResourceType {
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
}

/** The user who makes a request: Kubernetes' UserInfo, and the roles that are bound to it. */
export interface RequestUser {
  readonly username?: string;
  readonly uid?: string;
  readonly groups?: readonly string[];
  readonly extra?: Readonly<Record<string, readonly string[]>>;
  /** Each role is written as `namespace:name`. */
  readonly roles?: readonly string[];
  readonly clusterRoles?: readonly string[];
}

/** An admission request, as policies see it. */
export interface PolicyRequest {
  readonly operation: Operation;
  /** For a request to a subresource, the type of the parent resource. */
  readonly resource: ResourceType;
  /** The type that the request was sent to, if it has been converted to another version. */
  readonly requested?: ResourceType;
  readonly subresource?: string;
  /** Empty for a cluster-scoped kind. */
  readonly namespace: string;
  readonly name: string;
  /** True for each deletion of a `deletecollection`. As in Kubernetes, expressions then see no name. */
  readonly isOfCollection?: boolean;
  /** Undefined for a deletion. */
  readonly object?: AnyObject;
  readonly oldObject?: AnyObject;
  /** The request's CreateOptions, UpdateOptions or DeleteOptions. */
  readonly options?: JsonObject;
  readonly user?: RequestUser;
  /** Asks the API server's authorizer. The commands have none. */
  readonly authorize?: Authorize;
  readonly dryRun?: boolean;
}

export interface ObjectQuery {
  readonly apiVersion: string;
  readonly plural: string;
  /** Empty for a cluster-scoped kind, or to list all namespaces. */
  readonly namespace: string;
}

export interface ServiceCall {
  readonly method: string;
  /** A path on the API server, or a complete URL. */
  readonly url: string;
  readonly body?: unknown;
}

/**
 * Answers the lookups that rules make. The API server's resolver reads its store, and the commands' resolvers read
 * files. A lookup that a resolver can't make throws an `unsupported` error.
 */
export interface Resolver {
  /** Finds a type by its kind or its plural. */
  resource(apiVersion: string, kindOrPlural: string): ResourceType | undefined;
  get(query: ObjectQuery & { readonly name: string }): AnyObject | undefined;
  list(query: ObjectQuery): readonly AnyObject[];
  /** Returns the other API versions that serve the same stored objects. */
  otherVersions(type: ResourceType): readonly ResourceType[];
  /** Converts an object to another version. Fields that the version `from` lacks are taken from `base`. */
  convert(object: AnyObject, how: { from: ResourceType; to: ResourceType; base?: AnyObject }): AnyObject;
  /** Returns a Namespace. For an unknown name, it returns one that has only that name and the name label. */
  namespace(name: string): AnyObject;
  /** Returns an image's registry data, such as `manifest` and `configData`. */
  image(reference: string): JsonObject;
  /** Returns the data of a GlobalContextEntry. */
  globalContext(name: string, projection?: string): unknown;
  /** Makes an API or service call, and returns the response body. */
  call(request: ServiceCall): unknown;
  /**
   * Returns a test's overrides for a rule's variables, by dotted name such as `request.operation`. `element` is the
   * index in a `foreach`.
   */
  values(scope: { policy: string; rule: string; resource: string; element?: number }): Readonly<JsonObject> | undefined;
  /** The current time, in milliseconds since 1970. */
  now(): number;
}

/** One request, and everything that a policy may consult to evaluate it. */
export interface PolicyContext {
  readonly request: PolicyRequest;
  readonly resolver: Resolver;
  /** All exceptions and bindings. Each policy selects those that refer to it. */
  readonly attachments: readonly Attachment[];
  /** True in the API server, and false in a command that reads files. */
  readonly live?: boolean;
  /** For a namespaced policy, the only namespace that it may access. */
  readonly confinedTo?: string;
}

/** `warn` is the status of a failure if the policy is not scored. */
export type RuleStatus = 'pass' | 'fail' | 'warn' | 'error' | 'skip';

/** What a rule's handler decided about a request. */
export interface RuleOutcome {
  readonly status: RuleStatus;
  readonly message: string;
  /** The reason that a failed CEL validation asks the API to answer with, such as `Forbidden`. */
  readonly reason?: string;
  /** The path of the field that the message is about. */
  readonly path?: readonly PathSegment[];
  /** Extra data for the policy report, such as audit annotations or the exceptions that applied. */
  readonly properties?: Readonly<Record<string, string>>;
  /** The mutated object, if the rule changed it. */
  readonly patched?: AnyObject;
  readonly generated?: readonly AnyObject[];
  /** Whether generated objects that already exist are updated. */
  readonly synchronize?: boolean;
  /** For a rule that mutates existing objects, the target before the mutation. */
  readonly target?: AnyObject;
}

/** A rule's response to a request that it matches. A rule that doesn't match gives no response. */
export interface RuleResponse extends RuleOutcome {
  /** The rule's name. Empty for the CEL kinds, whose rules have no names. */
  readonly rule: string;
  /** What a failure or an error does to the request. An error that `failurePolicy` ignores gets `Audit`. */
  readonly action: 'Enforce' | 'Warn' | 'Audit';
}

/** Runs one phase of a policy. Problems are `error` responses; the engine turns anything thrown into one. */
export type PhaseHandler = (context: PolicyContext) => RuleResponse[];

/** A compiled policy of any kind. It has a handler for each phase in which it has rules. */
export interface Policy {
  /** The policy object as it was written. */
  readonly source: AnyObject;
  /** Each rule sees the `patched` object of the one before it. */
  readonly mutate?: PhaseHandler;
  /** If true, `mutate` runs a second time when a later policy has changed the object. */
  readonly reinvoke?: boolean;
  readonly validate?: PhaseHandler;
  /** Runs for an admitted request. It generates new objects and mutates existing ones. */
  readonly generate?: PhaseHandler;
}

/** A PolicyException or a binding: an object that changes how policies apply. Policies recognize their own by class. */
export class Attachment<Spec = unknown> {
  readonly source: AnyObject;
  readonly spec: Spec;
  /** If set, the attachment applies only to requests in this namespace, and may make no lookups. */
  confinedTo?: string;

  constructor(source: AnyObject, spec: Spec) {
    this.source = source;
    this.spec = spec;
  }
}
