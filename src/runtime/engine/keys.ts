// The configuration keys by which lxpod recognizes its instances, volumes and pools. The engine stores them, so they
// must not change. A copy inherits its source's keys, so the keys that mark an instance hold that instance's own name.

/** The ID of the container that has the instance. lxpod removes a container's instance only if this matches. */
export const CONTAINER_ID_KEY = 'user.lxpod.id';
/** The container's Pod, as `NAMESPACE/POD`. */
export const POD_KEY = 'user.lxpod.pod';
export const CONTAINER_KEY = 'user.lxpod.container';
/** The state directory of the lxpod that made a kept instance, a root copy or a volume. */
export const STATE_KEY = 'user.lxpod.state';

/** Marks a kept instance. */
export const KEPT_KEY = 'user.lxpod.kept';
/** On a kept instance: when the engine created it. That tells the instance under a new name from a copy of it. */
export const CREATED_KEY = 'user.lxpod.created';
/** The name of the image that a kept root was made from, as the Pod wrote it. */
export const IMAGE_KEY = 'user.lxpod.image';
/** The fingerprint of the unpacked image that the instance's root is an overlay on. */
export const OVERLAY_KEY = 'user.lxpod.overlay';
/** Marks a root copy. */
export const ROOT_COPY_KEY = 'user.lxpod.root';
/** On a root copy that is a snapshot: `NAMESPACE/POD/CONTAINER/NAME`. */
export const SNAPSHOT_KEY = 'user.lxpod.snapshot';
/** On a root that `lxpod reset` left behind: the container whose root it was. */
export const LEFT_KEY = 'user.lxpod.left';

/** On a volume: the UID of its PVC. */
export const CLAIM_KEY = 'user.lxpod.claim';
/** On a pool, it says that lxpod made the pool. On a volume, it names the pool that the volume was made in. */
export const POOL_KEY = 'user.lxpod.pool';
/** On a volume or a kept instance: the `record` of its `VolumeLabel`. */
export const RECORD_KEY = 'user.lxpod.record';

/** On a profile: the Pods that may ask for it, as a list of `NAMESPACE/POD`. A final `*` matches any rest. */
export const ALLOW_KEY = 'user.lxpod.allow';
/** On a profile: the containers of a Pod that get it. Without this key, all do. */
export const CONTAINERS_KEY = 'user.lxpod.containers';

/** The engine's own key, which makes it refuse to delete an instance. */
export const DELETE_PROTECTION_KEY = 'security.protection.delete';
/** The engine's own key for the CPUs that it pins an instance to. */
export const CPU_LIMIT_KEY = 'limits.cpu';
/** The engine's own key for the ID map by which the owners of an instance's files are shifted on disk. */
export const DISK_ID_MAP_KEY = 'volatile.last_state.idmap';
/** The engine's key for the ID map that an instance will run with. */
export const NEXT_ID_MAP_KEY = 'volatile.idmap.next';
/** cloud-init's meta-data. Its instance ID decides whether cloud-init runs again. */
export const META_DATA_KEY = 'user.meta-data';
