import { hasCode, errorMessage } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { parseReference } from '../../../runtime/image/reference.ts';
import type { Credentials, Image } from '../../../runtime/images.ts';
import { credentialsFor } from '../config/pull-secrets.ts';
import { backOffMs } from '../life/restart.ts';
import type { Member } from '../spec.ts';
import { Obstacle } from './obstacle.ts';
import { sharedPull } from './shared-pull.ts';
import type { PodContext } from './types.ts';

interface Wanted {
  readonly name: string;
  readonly policy: string | undefined;
  readonly signal: AbortSignal;
  readonly member?: Member;
}

/** How long a failed pull shows as `ErrImagePull`, before it shows as `ImagePullBackOff`. */
const ERROR_SHOWN_MS = 2000;

/** Finds or pulls an image as its pull policy says. After a failed pull it refuses until the back-off has passed. */
export async function ensureImage(context: PodContext, wanted: Wanted): Promise<Image> {
  const { name, policy, member, signal } = wanted;
  const present = await context.host.runtime.images.find(name);
  if (present && policy !== 'Always') {
    context.event('Normal', 'Pulled', `Container image "${name}" already present on machine`, member);
    return present;
  }
  if (policy === 'Never') {
    const message = `Container image "${name}" is not present with pull policy of Never`;
    context.event('Warning', 'ErrImageNeverPull', message, member);
    throw new Obstacle('ErrImageNeverPull', message, {
      hint: '`lxpod image pull` or `lxpod image import` fetches it.',
    });
  }
  const failed = context.failedPulls.get(name);
  if (failed && failed.retryAt > monotonicNow()) {
    const message = `Back-off pulling image "${name}"`;
    context.event('Normal', 'BackOff', message, member);
    throw new Obstacle('ImagePullBackOff', `${message}: ErrImagePull: ${failed.message}`, { retryAt: failed.retryAt });
  }

  context.event('Normal', 'Pulling', `Pulling image "${name}"`, member);
  const began = monotonicNow();
  const image = await pull(context, wanted).catch((error: unknown) => {
    signal.throwIfAborted();
    const [count, message] = [(failed?.count ?? 0) + 1, errorMessage(error)];
    context.event('Warning', 'Failed', `Failed to pull image "${name}": ${message}`, member);
    if (hasCode(error, 'invalid') && !isReference(name)) throw new Obstacle('InvalidImageName', error);
    context.failedPulls.set(name, { count, message, retryAt: monotonicNow() + backOffMs(count) });
    const hint = present && 'The image is on this machine: `imagePullPolicy: IfNotPresent` uses it without asking.';
    throw new Obstacle('ErrImagePull', error, { retryAt: monotonicNow() + ERROR_SHOWN_MS, hint });
  });
  context.failedPulls.delete(name);
  context.observer.pulled?.(name, image, image.id !== present?.id);
  const took = `${(monotonicNow() - began) / 1000}s`;
  context.event(
    'Normal',
    'Pulled',
    `Successfully pulled image "${name}" in ${took}. Image size: ${image.bytes} bytes.`,
    member,
  );
  return image;
}

/** Tries each of the Pod's credentials for the registry, or the user's own if it has none. */
async function pull(context: PodContext, { name, signal }: Wanted): Promise<Image> {
  const attempt = (credentials?: Credentials): Promise<Image> =>
    sharedPull(context.host.runtime.images, name, {
      credentials,
      signal,
      onProgress: (progress) => context.observer.pulling?.(name, progress),
    });
  const [first, ...others] = isReference(name) ? await podCredentials(context, parseReference(name).repository) : [];
  return others.reduce((earlier, credentials) => earlier.catch(() => attempt(credentials)), attempt(first));
}

async function podCredentials(context: PodContext, repository: string): Promise<Credentials[]> {
  const names = (context.pod.spec.imagePullSecrets ?? []).flatMap(({ name }) => name || []);
  const secrets = await Promise.all(names.map((name) => context.objects.secret(name)));
  const missing = names.filter((_, index) => !secrets[index]).join(', ');
  if (missing) {
    const message = `Unable to retrieve some image pull secrets (${missing}); attempting to pull the image may not succeed.`;
    context.event('Warning', 'FailedToRetrieveImagePullSecret', message);
  }
  return secrets.flatMap((secret) => (secret ? credentialsFor(repository, secret) : []));
}

function isReference(name: string): boolean {
  try {
    return Boolean(parseReference(name));
  } catch {
    return false;
  }
}
