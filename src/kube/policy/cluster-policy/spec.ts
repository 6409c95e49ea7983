// ClusterPolicy, Policy and PolicyException as they are written. schema.ts checks them.
import type { JsonObject } from '../../../base/json.ts';
import type { LabelSelector } from '../../types/meta.ts';

export interface ResourceDescription {
  kinds?: string[];
  name?: string;
  names?: string[];
  namespaces?: string[];
  annotations?: Record<string, string>;
  selector?: LabelSelector;
  namespaceSelector?: LabelSelector;
  operations?: string[];
}

export interface ResourceFilter {
  resources?: ResourceDescription;
  subjects?: { kind: string; name: string; namespace?: string }[];
  roles?: string[];
  clusterRoles?: string[];
}

export interface MatchBlock extends ResourceFilter {
  any?: ResourceFilter[];
  all?: ResourceFilter[];
}

export interface ContextEntry {
  name: string;
  variable?: { value?: unknown; jmesPath?: string; default?: unknown };
  configMap?: { name: string; namespace?: string };
  apiCall?: {
    urlPath?: string;
    method?: string;
    data?: { key: string; value: unknown }[];
    service?: { url: string };
    jmesPath?: string;
    default?: unknown;
  };
  imageRegistry?: { reference: string; jmesPath?: string };
  globalReference?: { name: string; jmesPath?: string };
}

/** The `context` and `preconditions` that a rule, a `foreach` entry or a mutation target can have. */
export interface WithPreconditions {
  context?: ContextEntry[];
  preconditions?: unknown;
}

export interface ForEach extends WithPreconditions {
  list?: string;
}

export interface Check {
  pattern?: unknown;
  anyPattern?: unknown[];
  deny?: { conditions?: unknown };
  foreach?: (Check & ForEach & { elementScope?: boolean })[];
}

export interface ActionOverride {
  action?: string;
  namespaces?: string[];
  namespaceSelector?: LabelSelector;
}

export interface Exclusion {
  controlName: string;
  images?: string[];
  restrictedField?: string;
  values?: string[];
}

export interface PodSecurity {
  level: 'privileged' | 'baseline' | 'restricted';
  version?: string;
  exclude?: Exclusion[];
}

export interface Validation extends Check {
  message?: string;
  failureAction?: string;
  failureActionOverrides?: ActionOverride[];
  allowExistingViolations?: boolean;
  podSecurity?: PodSecurity;
  cel?: JsonObject;
  manifests?: JsonObject;
  assert?: unknown;
}

export interface Patch {
  patchStrategicMerge?: unknown;
  patchesJson6902?: string;
  foreach?: (Patch & ForEach & { order?: string })[];
}

export interface ObjectName {
  apiVersion?: string;
  kind?: string;
  namespace?: string;
  name?: string;
}

export interface Mutation extends Patch {
  targets?: (ObjectName & WithPreconditions & { selector?: LabelSelector })[];
}

export interface GeneratePattern extends ObjectName {
  data?: JsonObject;
  clone?: { namespace?: string; name?: string };
  cloneList?: { namespace?: string; kinds?: string[]; selector?: LabelSelector };
}

export interface Generation extends GeneratePattern {
  synchronize?: boolean;
  foreach?: (GeneratePattern & ForEach)[];
}

export interface ImageExtractor {
  path: string;
  value?: string;
  name?: string;
  key?: string;
  jmesPath?: string;
}

export interface ImageVerification {
  image?: string;
  imageReferences?: string[];
  skipImageReferences?: string[];
  failureAction?: string;
}

export interface Rule extends WithPreconditions {
  name: string;
  match: MatchBlock;
  exclude?: MatchBlock;
  celPreconditions?: JsonObject[];
  imageExtractors?: Record<string, ImageExtractor[]>;
  reportProperties?: Record<string, string>;
  validate?: Validation;
  mutate?: Mutation;
  generate?: Generation;
  verifyImages?: ImageVerification[];
}

export interface ClusterPolicySpec {
  rules: Rule[];
  applyRules?: string;
  admission?: boolean;
  emitWarning?: boolean;
  failurePolicy?: string;
  validationFailureAction?: string;
  validationFailureActionOverrides?: ActionOverride[];
  webhookConfiguration?: { failurePolicy?: string; matchConditions?: JsonObject[] };
}

export interface ExceptionSpec {
  match: MatchBlock;
  conditions?: unknown;
  exceptions: { policyName: string; ruleNames: string[] }[];
  podSecurity?: Exclusion[];
}
