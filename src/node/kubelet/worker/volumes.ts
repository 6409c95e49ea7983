import { LxpodError, errorMessage } from '../../../base/errors.ts';
import { removeTree } from '../../../base/host/mounts.ts';
import { downwardValue } from '../config/downward.ts';
import { rootMountOf } from '../config/mounts.ts';
import { podLimits } from '../config/resources.ts';
import type { PodView } from '../life/view.ts';
import { membersOf, type StoredPod, usedVolumes } from '../spec.ts';
import type { Volume } from '../volumes/types.ts';
import { isProjection, prepareVolume } from '../volumes/volume-prepare.ts';
import { ensureImage } from './image-ensure.ts';
import { Obstacle } from './obstacle.ts';
import { PodTokens } from './tokens.ts';
import type { PodContext } from './types.ts';

/** The volumes of one Pod. */
export class PodVolumes {
  readonly #context: PodContext;
  readonly #tokens: PodTokens;
  #changes = 0;
  #changesSeen = 0;
  #isRemoved = false;

  constructor(context: PodContext) {
    this.#context = context;
    this.#tokens = new PodTokens(context);
  }

  get state(): PodView['volumes'] {
    if (this.#isRemoved) return 'removed';
    if (usedVolumes(this.#context.pod).some(({ name }) => !this.#context.volumes.has(name))) return 'missing';
    return this.#changesSeen === this.#changes ? 'ready' : 'stale';
  }

  get tokensAreDue(): boolean {
    return this.#tokens.areDue;
  }

  markStale(): void {
    this.#changes++;
  }

  /** Sets up what is missing and updates the rest. One that fails doesn't keep the others from it. */
  async prepare(signal: AbortSignal): Promise<void> {
    const changes = this.#changes;
    const due = usedVolumes(this.#context.pod).filter(
      (volume) => isProjection(volume) || !this.#context.volumes.has(volume.name),
    );
    const results = await Promise.allSettled(due.map((volume) => this.#prepareOne(volume, signal)));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    this.#changesSeen = changes;
  }

  async remove(): Promise<void> {
    if (usedVolumes(this.#context.pod).length > 0) await removeTree(this.#context.files.volume());
    this.#isRemoved = true;
  }

  async #prepareOne(volume: Volume, signal: AbortSignal): Promise<void> {
    const context = this.#context;
    const { pod, objects, files, host } = context;
    const isRoot = membersOf(pod).some(({ spec }) => rootMountOf(spec)?.name === volume.name);
    try {
      const prepared = await prepareVolume(volume, {
        directory: files.volume(volume.name),
        // A system doesn't work once all its files are writable by a group.
        fsGroup: isRoot ? undefined : pod.spec.securityContext?.fsGroup,
        user: soleUser(pod),
        fsGroupChangePolicy: pod.spec.securityContext?.fsGroupChangePolicy,
        bound() {
          if (host.claims) return host.claims.volumeOf(pod, volume);
          throw new LxpodError('unsupported', 'claims are kept by the daemon: use `lxpod apply`');
        },
        memoryBytes: podLimits(pod).memory || (host.machine.capacity.memory ?? 0),
        objects,
        token: (wanted) => this.#tokens.get(wanted),
        downward: (item) => downwardValue(item, { pod, machine: host.machine }),
        image: async (name, policy) => (await ensureImage(context, { name, policy, signal })).id,
      });
      context.volumes.set(volume.name, prepared);
    } catch (cause) {
      if (cause instanceof Obstacle || signal.aborted) throw cause;
      const message = `MountVolume.SetUp failed for volume "${volume.name}" : ${errorMessage(cause)}`;
      context.event('Warning', 'FailedMount', message);
      throw new LxpodError('failed', message, { cause });
    }
  }
}

/** The user that every container is told to run as, if there is one. Ephemeral ones come too late to count. */
function soleUser(pod: StoredPod): number | undefined {
  const members = membersOf(pod).filter(({ role }) => role !== 'ephemeral');
  const users = members.map(({ spec }) => spec.securityContext?.runAsUser ?? pod.spec.securityContext?.runAsUser);
  return new Set(users).size === 1 ? users[0] : undefined;
}
