// Mounts for a container. They are created from outside with the host's privileges, and attached by descriptor, so that
// the container can't swap a path between its check and its use.
#include "native.h"

#include <linux/mount.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

enum { DETACH = 2, NO_FOLLOW = 8 }; // For umount2; <sys/mount.h> and <linux/mount.h> don't mix in every libc.
enum { NO_SYMFOLLOW = 0x200000 };   // MOUNT_ATTR_NOSYMFOLLOW, which came with Linux 5.14.

// The container's /proc and /sys, held open once the `pin` step has verified them.
static struct pinned {
  const char *path;
  long file_system;
  struct root top;
} pinned[] = {{"/proc", PROC_SUPER_MAGIC, {.fd = -1}}, {"/sys", SYSFS_MAGIC, {.fd = -1}}};

static int copy_tree(int fd) {
  return syscall(SYS_open_tree, fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
}

static int set_mount_attributes(int tree, int flags, struct mount_attr attributes) {
  return syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | flags, &attributes, sizeof attributes);
}

static int make_read_only(int tree, int flags) {
  return set_mount_attributes(tree, flags, (struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY});
}

static void restrict_tree(int tree, uint64_t attribute, const char *source) {
  MUST(set_mount_attributes(tree, AT_RECURSIVE, (struct mount_attr){.attr_set = attribute}),
       "cannot restrict a mount of %s", source);
}

static int apply_id_map(int tree) {
  return set_mount_attributes(tree, AT_RECURSIVE,
                              (struct mount_attr){.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = user_namespace});
}

static struct stat stat_fd(int fd) {
  struct stat status;
  MUST(fstat(fd, &status), "cannot look at a mount");
  return status;
}

static bool is_directory(int fd) {
  return S_ISDIR(stat_fd(fd).st_mode);
}

static void attach_at(int tree, int destination, const char *path) {
  if (is_directory(tree) != is_directory(destination))
    fatal(is_directory(tree) ? "cannot mount a directory on the file %s" : "cannot mount a file on the directory %s",
          path);
  MUST(syscall(SYS_move_mount, tree, "", destination, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
       "cannot mount on %s", path);
  close(destination);
  close(tree);
}

void bind_descriptor(int source, int destination, const char *path) {
  attach_at(MUST(copy_tree(source), "cannot mount on %s", path), destination, path);
}

static bool is_same_file(int one, int other) {
  struct stat a = stat_fd(one), b = stat_fd(other);
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static int mount_point(int tree, const char *path) {
  int destination =
      MUST(create_in_root(&root, path, is_directory(tree) ? S_IFDIR : S_IFREG), "cannot make the mount point %s", path);
  if (is_same_file(destination, root.fd)) fatal("cannot mount on %s, which is the root", path);
  for (struct pinned *each = pinned; each < pinned + LENGTH(pinned); each++)
    if (each->top.fd >= 0 && is_same_file(destination, each->top.fd))
      fatal("cannot mount on %s, which leads to %s", path, each->path);
  return destination;
}

static int new_file_system(const char *type, int attributes, char **options) {
  int context = MUST(syscall(SYS_fsopen, type, FSOPEN_CLOEXEC), "cannot make a %s", type);
  syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "source", type, 0);
  for (; options[0] && options[1]; options += 2)
    MUST(syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, options[0], options[1], 0), "cannot make a %s with %s=%s",
         type, options[0], options[1]);
  MUST(syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0), "cannot make a %s", type);
  int tree = MUST(syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes), "cannot mount a %s", type);
  close(context);
  return tree;
}

void step_mount(char **args) {
  const char *type = args[0], *path = args[1], *flags = args[2];
  int attributes = MOUNT_ATTR_NOSUID;
  if (!has_flag(flags, "dev")) attributes |= MOUNT_ATTR_NODEV;
  if (!has_flag(flags, "exec")) attributes |= MOUNT_ATTR_NOEXEC;
  if (has_flag(flags, "ro")) attributes |= MOUNT_ATTR_RDONLY;
  // The kernel refuses to create a sysfs in a less privileged mount namespace that doesn't already have one.
  visit_host();
  int tree = new_file_system(type, attributes, args + 3);
  return_from_host();
  attach_at(tree, mount_point(tree, path), path);
}

// Uses mount(2), because before Linux 6.8 fsconfig(2) accepts at most 256 bytes of layer names.
void step_overlay(char **args) {
  unsigned long flags = has_flag(args[2], "dev") ? 0 : MS_NODEV;
  MUST(syscall(SYS_mount, "overlay", args[0], "overlay", flags, args[1]), "cannot mount the image's layers");
}

// Attaches a mount whose flags the container's root can't change. The kernel locks a mount's flags only when the mount
// is inherited from a more privileged mount namespace, so a child process passes the tree through such an inheritance.
static void attach_locked(int tree, const char *path) {
  int destination = mount_point(tree, path);
  pid_t child = MUST(fork(), "cannot start a process");
  if (child == 0) {
    visit_host();
    MUST(unshare(CLONE_NEWNS) ?: syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_SLAVE, NULL), "cannot lock %s", path);
    MUST(syscall(SYS_mount, "tmpfs", "/tmp", "tmpfs", 0, NULL), "cannot lock %s", path);
    MUST(is_directory(tree) ? mkdir("/tmp/tree", 0755) : mknod("/tmp/tree", S_IFREG, 0), "cannot lock %s", path);
    attach_at(tree, open("/tmp/tree", O_PATH), path);
    MUST(setns(user_namespace, CLONE_NEWUSER) ?: unshare(CLONE_NEWNS), "cannot lock %s", path);
    int locked = MUST(copy_tree(open("/tmp/tree", O_PATH)), "cannot lock %s", path);
    MUST(setns(target, CLONE_NEWNS), "cannot enter the container");
    attach_at(locked, destination, path);
    _exit(0);
  }
  int status;
  if (waitpid(child, &status, 0) < 0 || status != 0) _exit(1);
  close(destination);
  close(tree);
}

static int open_source(const char *source, const char *sub_path) {
  int fd = MUST(open(source, O_PATH | O_CLOEXEC), "cannot open %s", source);
  if (!*sub_path) return fd;
  struct root volume = {.fd = fd, .directory_mode = stat_fd(fd).st_mode & 07777};
  int inner = MUST(create_in_root(&volume, sub_path, S_IFDIR), "cannot open the subPath %s", sub_path);
  close(fd);
  return inner;
}

void step_bind(char **args) {
  const char *source = args[0], *sub_path = args[1], *path = args[2], *flags = args[3];
  visit_host();
  int origin = open_source(source, sub_path);
  int tree = MUST(copy_tree(origin), "cannot mount %s", source);
  close(origin);
  return_from_host();

  if (!has_flag(flags, "shared")) {
    struct mount_attr propagation = {.propagation = has_flag(flags, "slave") ? MS_SLAVE : MS_PRIVATE};
    MUST(set_mount_attributes(tree, AT_RECURSIVE, propagation), "cannot set the propagation of %s", path);
  }
  if (has_flag(flags, "idmap")) MUST(apply_id_map(tree), "the file system of %s cannot map its owners", source);
  if (has_flag(flags, "try-idmap")) apply_id_map(tree);
  if (has_flag(flags, "nodev")) restrict_tree(tree, MOUNT_ATTR_NODEV, source);
  if (has_flag(flags, "nosuid")) restrict_tree(tree, MOUNT_ATTR_NOSUID, source);
  if (has_flag(flags, "noexec")) restrict_tree(tree, MOUNT_ATTR_NOEXEC, source);
  if (has_flag(flags, "nosymfollow")) restrict_tree(tree, NO_SYMFOLLOW, source);
  if (has_flag(flags, "ro"))
    MUST(make_read_only(tree, has_flag(flags, "recursive") ? AT_RECURSIVE : 0), "cannot make %s read-only", path);
  if (has_flag(flags, "lock")) attach_locked(tree, path);
  else attach_at(tree, mount_point(tree, path), path);
}

// The engine may have shifted the root's owners on disk. If they are still the image's, an ID-mapped mount shifts them.
void step_bind_root(char **args) {
  struct stat status;
  MUST(stat(args[0], &status), "cannot open %s", args[0]);
  step_bind((char *[]){args[0], "", args[1], status.st_uid == 0 ? "idmap" : ""});
}

void step_pin(char **paths) {
  for (; *paths; paths++) {
    for (struct pinned *each = pinned; each < pinned + LENGTH(pinned); each++) {
      if (strcmp(each->path, *paths)) continue;
      each->top.fd = open_child(root.fd, *paths, O_PATH | O_DIRECTORY, 0);
      if (each->top.fd < 0 || !is_on_file_system(each->top.fd, each->file_system))
        fatal("the container's root must have a directory at %s, for the kernel's files", *paths);
    }
  }
}

// Paths below /proc and /sys are resolved from the pinned directory, so that no later mount or rename can hide them.
static int open_if_exists(const char *path) {
  const struct root *start = &root;
  const char *rest = path;
  for (struct pinned *each = pinned; each < pinned + LENGTH(pinned); each++) {
    size_t length = strlen(each->path);
    if (each->top.fd < 0 || strncmp(path, each->path, length) || path[length] != '/') continue;
    start = &each->top;
    rest = path + length;
  }
  int destination = open_in_root(start, rest, O_PATH);
  if (destination < 0 && errno != ENOENT && errno != ENOTDIR) fatal_errno("cannot open %s", path);
  return destination;
}

// A mount of the host's /dev/null, because a volume can replace the container's. It is read-only, so that the container
// can't change the device's mode.
static int null_mount(void) {
  visit_host();
  int null = MUST(open("/dev/null", O_PATH | O_CLOEXEC), "cannot open /dev/null");
  struct stat status = stat_fd(null);
  if (!S_ISCHR(status.st_mode) || status.st_rdev != makedev(1, 3)) fatal("the host's /dev/null is not the null device");
  int tree = copy_tree(null);
  struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
  MUST(tree < 0 ? -1 : set_mount_attributes(tree, 0, attributes), "cannot mount /dev/null");
  close(null);
  return_from_host();
  return tree;
}

void step_mask(char **paths) {
  for (; *paths; paths++) {
    int destination = open_if_exists(*paths);
    if (destination < 0) continue;
    if (is_directory(destination))
      attach_at(new_file_system("tmpfs", MOUNT_ATTR_RDONLY, (char *[]){NULL}), destination, *paths);
    else attach_at(null_mount(), destination, *paths);
  }
}

void step_read_only(char **paths) {
  for (; *paths; paths++) {
    if (!strcmp(*paths, "/")) {
      MUST(make_read_only(root.fd, 0), "cannot make the root read-only");
      continue;
    }
    int destination = open_if_exists(*paths);
    if (destination < 0) continue;
    int tree = copy_tree(destination);
    MUST(tree < 0 ? -1 : make_read_only(tree, AT_RECURSIVE), "cannot make %s read-only", *paths);
    attach_at(tree, destination, *paths);
  }
}

void step_stop_sharing(char **args) {
  (void)args;
  MUST(syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_SLAVE, NULL), "cannot stop sharing the mounts");
}

// The copy is taken in a new mount namespace, which lacks the mounted namespace files that can't be attached elsewhere.
void step_pivot_to_host(char **args) {
  visit_host();
  MUST(unshare(CLONE_NEWNS), "cannot copy the host's mounts");
  int tree = MUST(copy_tree(open("/", O_PATH | O_CLOEXEC)), "cannot copy the host's mounts");
  MUST(set_mount_attributes(tree, AT_RECURSIVE, (struct mount_attr){.propagation = MS_SLAVE}),
       "cannot copy the host's mounts");
  return_from_host();
  MUST(syscall(SYS_mount, NULL, "/", NULL, MS_SLAVE, NULL) ?: fchdir(tree), "cannot leave the container's root");
  attach_at(tree, dup(root.fd), "/");
  MUST(syscall(SYS_pivot_root, ".", args[0] + 1), "cannot move the container's root to %s", args[0]);
}

void step_pivot_back(char **args) {
  MUST(chdir(args[0]) ?: syscall(SYS_pivot_root, ".", "."), "cannot return to the container's root");
  MUST(syscall(SYS_umount2, ".", DETACH), "cannot unmount the host's root");
  if (has_flag(args[1], "shared")) MUST(syscall(SYS_mount, NULL, "/", NULL, MS_SHARED, NULL), "cannot share the root");
}

void step_unmount(char **paths) {
  for (; *paths; paths++) MUST(syscall(SYS_umount2, *paths, DETACH | NO_FOLLOW), "cannot unmount %s", *paths);
}

// Also removes the mount points, where it can.
void step_try_unmount(char **paths) {
  for (; *paths; paths++)
    if (syscall(SYS_umount2, *paths, DETACH | NO_FOLLOW) == 0) remove(*paths);
}

// Runs this program again from a read-only mount of itself.
void run_from_read_only_mount(char **argv, char **env) {
  argv[0] = "lxpod";
  int tree = copy_tree(MUST(open("/proc/self/exe", O_PATH | O_CLOEXEC), "cannot open the native helper"));
  MUST(tree < 0 ? -1 : make_read_only(tree, 0), "cannot mount the native helper");
  MUST(syscall(SYS_execveat, tree, "", argv, env, AT_EMPTY_PATH), "cannot start the native helper");
}

// Moves into a mount namespace whose root is an empty, read-only tmpfs.
void empty_mount_namespace(void) {
  MUST(unshare(CLONE_NEWNS) ?: syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "cannot leave the host");
  MUST(syscall(SYS_mount, "tmpfs", "/tmp", "tmpfs", MS_RDONLY, NULL) ?: chdir("/tmp"), "cannot make an empty root");
  MUST(syscall(SYS_pivot_root, ".", ".") ?: syscall(SYS_umount2, ".", DETACH), "cannot move to an empty root");
  step_root((char *[]){"/"});
}
