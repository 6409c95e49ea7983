// What every kind of policy shares: the request, the world around it, and the results.
import type { JsonObject } from '../../../base/json.ts';
import type { Field, PathSegment } from '../../machinery/field.ts';
import type { KubeObject } from '../../types/kinds.ts';

/** An object of any kind. Policies never change one: a mutation returns another, which may share parts with it. */
export type AnyObject = KubeObject & JsonObject;

export type Operation = 'CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT';

/** As much of discovery's `Resource` as policies match on. */
export interface ResourceType {
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
}

export interface RequestUser {
  readonly username?: string;
  readonly uid?: string;
  readonly groups?: readonly string[];
  readonly extra?: Readonly<Record<string, readonly string[]>>;
  /** As `namespace:name`. */
  readonly roles?: readonly string[];
  readonly clusterRoles?: readonly string[];
}

export interface PolicyRequest {
  readonly operation: Operation;
  /** For a subresource, its parent's type. */
  readonly resource: ResourceType;
  /** The type that the request was sent to, if it is shown in another version. */
  readonly requested?: ResourceType;
  readonly subresource?: string;
  /** Empty for a kind that has none. */
  readonly namespace: string;
  readonly name: string;
  /** Whether it is one of the deletions of a `deletecollection`. As in Kubernetes, expressions then see no name. */
  readonly isOfCollection?: boolean;
  /** Left out for a deletion. */
  readonly object?: AnyObject;
  readonly oldObject?: AnyObject;
  /** Its CreateOptions, UpdateOptions or DeleteOptions. */
  readonly options?: JsonObject;
  readonly user?: RequestUser;
  readonly dryRun?: boolean;
}

export interface ObjectQuery {
  readonly apiVersion: string;
  readonly plural: string;
  /** Empty for a kind that has none, or to list all namespaces. */
  readonly namespace: string;
}

export interface ServiceCall {
  readonly method: string;
  /** A path of the API, or a whole URL. */
  readonly url: string;
  readonly body?: unknown;
}

/** What rules can look up. A lookup that can't be made here throws an `LxpodError` that says so. */
export interface Resolver {
  /** Finds a type by its kind or its plural. */
  resource(apiVersion: string, kindOrPlural: string): ResourceType | undefined;
  get(query: ObjectQuery & { readonly name: string }): AnyObject | undefined;
  list(query: ObjectQuery): readonly AnyObject[];
  /** The other types through which the same objects are written. */
  otherVersions(type: ResourceType): readonly ResourceType[];
  /** An object in one of its other versions. What `from` has no field for is taken from `base`. */
  convert(object: AnyObject, how: { from: ResourceType; to: ResourceType; base?: AnyObject }): AnyObject;
  /** A Namespace that isn't known has its name, and the label that holds its name. */
  namespace(name: string): AnyObject;
  /** An image's `manifest`, `configData` and the like. */
  image(reference: string): JsonObject;
  /** The data of a GlobalContextEntry. */
  globalContext(name: string, projection?: string): unknown;
  /** The body of the answer. */
  call(request: ServiceCall): unknown;
  /** Variables that stand in for a rule's own, by dotted name such as `request.operation`. `element` is a loop's index. */
  values(scope: { policy: string; rule: string; resource: string; element?: number }): Readonly<JsonObject> | undefined;
  /** In milliseconds since 1970. */
  now(): number;
}

/** One request, with all that a policy may consult to judge it. */
export interface PolicyContext {
  readonly request: PolicyRequest;
  readonly resolver: Resolver;
  /** All of them: a policy picks its own. */
  readonly attachments: readonly Attachment[];
  /** Whether the API is asking, and not a command that reads files. */
  readonly live?: boolean;
  /** The namespace of a namespaced policy, which can reach no other. */
  readonly confinedTo?: string;
}

/** `warn` is a failure of a policy that is not scored. */
export type RuleStatus = 'pass' | 'fail' | 'warn' | 'error' | 'skip';

/** What a rule's body decides. */
export interface RuleOutcome {
  readonly status: RuleStatus;
  readonly message: string;
  /** The place in the object that the message is about. */
  readonly path?: readonly PathSegment[];
  /** For the report, such as audit annotations or the exceptions that applied. */
  readonly properties?: Readonly<Record<string, string>>;
}

/** What a rule says of a request that it matches. One that doesn't match says nothing. */
export interface RuleResponse extends RuleOutcome {
  /** Empty for the kinds whose rules have no names. */
  readonly rule: string;
  /** What a failure or an error does to the request. An error that `failurePolicy` ignores has `Audit`. */
  readonly action: 'Enforce' | 'Warn' | 'Audit';
  /** The object as this rule leaves it, if the rule changes it. */
  readonly patched?: AnyObject;
  readonly generated?: readonly AnyObject[];
  /** Whether generated objects that exist already are brought up to date. */
  readonly synchronize?: boolean;
  /** The other object that the result is about, as it was, for a rule that changes existing objects. */
  readonly target?: AnyObject;
}

/** Faults of the policy or the object are `error` results; a phase that throws is reported as one too. */
export type PhaseHandler = (evaluation: PolicyContext) => RuleResponse[];

export interface Policy {
  readonly role: 'policy';
  /** As it was written. */
  readonly source: AnyObject;
  /** Each rule sees the `patched` object of the one before it. */
  readonly mutate?: PhaseHandler;
  /** If true, `mutate` runs a second time when a later policy has changed the object. */
  readonly reinvoke?: boolean;
  readonly validate?: PhaseHandler;
  /** What follows from a request that was admitted: new objects, and changes to other ones. */
  readonly generate?: PhaseHandler;
}

/** An object that bears on policies, such as an exception or a binding. Its policies know it by its class. */
export interface Attachment {
  readonly role: 'attachment';
  readonly source: AnyObject;
  /** If set, it bears only on the requests in this namespace, and can look nothing up. */
  readonly confinedTo?: string;
}

/** A kind of object that the engine reads. */
export interface PolicyKind {
  readonly group: string;
  /** The preferred one comes first. */
  readonly versions: readonly string[];
  readonly kind: string;
  readonly plural: string;
  readonly shortNames?: readonly string[];
  readonly namespaced: boolean;
  /**
   * Reports what is wrong with the object, unknown fields too, on the field where it is; with any fault the result
   * is not used. The object is as it was written, and only its `apiVersion`, `kind` and `metadata` are checked.
   */
  compile(source: Field<AnyObject>): Policy | Attachment | undefined;
}
