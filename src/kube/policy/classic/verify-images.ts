import { LxpodError } from '../../../base/errors.ts';
import { formatValue } from '../../manifest/json.ts';
import { matchesAny } from '../wildcard.ts';
import type { Images } from './images.ts';
import type { RuleHandler } from './rule-body.ts';
import type { ImageVerification } from './spec.ts';

/** Signatures can't be checked here, so each image that a rule is about is an error. */
export function compileImageVerification(verifications: readonly ImageVerification[]): RuleHandler {
  return (scope) => {
    const images = Object.values(scope.read('images') as Images).flatMap((group) => Object.values(group));
    const isCovered = (reference: string): boolean =>
      verifications.some(
        ({ image, imageReferences = image ? [image] : [], skipImageReferences = [] }) =>
          matchesAny(imageReferences, reference) && !matchesAny(skipImageReferences, reference),
      );
    const covered = images.find(({ reference }) => isCovered(reference));
    if (!covered || !scope.object) return [{ status: 'skip', message: 'the rule is about none of the images' }];
    throw new LxpodError(
      'unsupported',
      `lxpod can't verify signatures or attestations, as of ${formatValue(covered.reference)}`,
    );
  };
}
