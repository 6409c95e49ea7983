// The conditions of a terminating Namespace, which tell a user what its deletion is waiting for.
import { errorMessage } from '../../base/errors.ts';
import type { KeyedObject } from '../../kube/types/object-key.ts';

interface ConditionState {
  readonly type: string;
  readonly status: 'True' | 'False';
  readonly reason: string;
  readonly message: string;
}

/** `remaining` is what the last pass deleted but is still there. `failure` is that pass's error, if it had one. */
export function deletionConditions(remaining: readonly KeyedObject[], failure: unknown): ConditionState[] {
  // Kubernetes writes a resource of the core group as `pods.`.
  const resources = tally(
    remaining.map(({ key: { resource } }) => (resource.includes('.') ? resource : `${resource}.`)),
    'has',
  );
  const finalizers = tally(
    remaining.flatMap(({ object }) => object.metadata?.finalizers ?? []),
    'in',
  );
  return [
    fine('NamespaceDeletionDiscoveryFailure', 'ResourcesDiscovered', 'All resources successfully discovered'),
    fine(
      'NamespaceDeletionGroupVersionParsingFailure',
      'ParsedGroupVersions',
      'All legacy kube types successfully parsed',
    ),
    failure
      ? blocked(
          'NamespaceDeletionContentFailure',
          'ContentDeletionFailed',
          `Failed to delete all resource types: ${errorMessage(failure)}`,
        )
      : fine(
          'NamespaceDeletionContentFailure',
          'ContentDeleted',
          'All content successfully deleted, may be waiting on finalization',
        ),
    resources
      ? blocked('NamespaceContentRemaining', 'SomeResourcesRemain', `Some resources are remaining: ${resources}`)
      : fine('NamespaceContentRemaining', 'ContentRemoved', 'All content successfully removed'),
    finalizers
      ? blocked(
          'NamespaceFinalizersRemaining',
          'SomeFinalizersRemain',
          `Some content in the namespace has finalizers remaining: ${finalizers}`,
        )
      : fine('NamespaceFinalizersRemaining', 'ContentHasNoFinalizers', 'All content-preserving finalizers finished'),
  ];
}

function fine(type: string, reason: string, message: string): ConditionState {
  return { type, status: 'False', reason, message };
}

function blocked(type: string, reason: string, message: string): ConditionState {
  return { type, status: 'True', reason, message };
}

/** Returns, for example, `pods. has 2 resource instances, secrets. has 1 resource instances`. */
function tally(names: readonly string[], verb: string): string {
  const counts = new Map<string, number>();
  for (const name of names.toSorted()) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, count]) => `${name} ${verb} ${count} resource instances`).join(', ');
}
