// Moves between the host's namespaces and those of a target process.
#include "native.h"

#include <grp.h>

static const struct {
  const char *name;
  int flag;
} KINDS[] = {{"mnt", CLONE_NEWNS},  {"net", CLONE_NEWNET}, {"ipc", CLONE_NEWIPC},
             {"uts", CLONE_NEWUTS}, {"pid", CLONE_NEWPID}, {"cgroup", CLONE_NEWCGROUP}};
enum { MOUNTS, SAVED_NAMESPACES = 4 };

int user_namespace = -1;
static int host_namespaces[SAVED_NAMESPACES] = {-1, -1, -1, -1};

static int clone_flags(const char *names) {
  int flags = 0;
  for (size_t i = 0; i < LENGTH(KINDS); i++)
    if (has_flag(names, KINDS[i].name)) flags |= KINDS[i].flag;
  return flags;
}

void step_enter(char **args) {
  int flags = clone_flags(args[0]);
  for (int i = 0; i < SAVED_NAMESPACES && has_flag(args[0], "visit"); i++) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/ns/%s", KINDS[i].name);
    host_namespaces[i] = MUST(open(path, O_RDONLY | O_CLOEXEC), "cannot open %s", path);
  }
  MUST(setns(target, flags), "cannot enter the container");
  if (flags & CLONE_NEWNS) step_root((char *[]){"/"});
}

void step_leave(char **args) {
  (void)args;
  for (int i = 0; i < SAVED_NAMESPACES; i++) {
    MUST(setns(host_namespaces[i], KINDS[i].flag), "cannot leave the container");
    close(host_namespaces[i]);
    host_namespaces[i] = -1;
  }
  step_root((char *[]){"/"});
  root.uid = root.gid = 0;
}

// A mount can be cloned only in the namespace that has it, and attached only in the namespace that receives it. These
// two functions switch between the host's mount namespace and the target's for that purpose.
void visit_host(void) {
  if (host_namespaces[MOUNTS] >= 0) MUST(setns(host_namespaces[MOUNTS], CLONE_NEWNS), "cannot reach the host's mounts");
}

void return_from_host(void) {
  if (host_namespaces[MOUNTS] >= 0) MUST(setns(target, CLONE_NEWNS), "cannot enter the container");
}

void step_user_namespace(char **args) {
  user_namespace =
      MUST(openat(target_proc, args[0], O_RDONLY | O_CLOEXEC), "cannot open the user namespace %s", args[0]);
}

void step_enter_user_namespace(char **args) {
  (void)args;
  replace_session_keyring();
  MUST(setgroups(0, NULL), "cannot drop the host's groups");
  MUST(setns(user_namespace, CLONE_NEWUSER), "cannot enter the user namespace");
  MUST(setresgid(0, 0, 0) ?: setresuid(0, 0, 0), "cannot become the user namespace's root");
  MUST(prctl(PR_SET_DUMPABLE, 0), "cannot hide from other processes");
}

void step_unshare(char **args) {
  int flags = clone_flags(args[0]);
  MUST(unshare(flags), "cannot make new namespaces (%s)", args[0]);
  if (flags & CLONE_NEWNS) step_root((char *[]){"/"});
}

void step_hostname(char **args) {
  MUST(sethostname(args[0], strlen(args[0])), "cannot set the host name %s", args[0]);
}

static int write_file(const char *path, const char *value) {
  int fd = openat(target_proc, path, O_WRONLY | O_CLOEXEC);
  if (fd < 0) return -1;
  int result = write(fd, value, strlen(value));
  close(fd);
  return result;
}

void step_write(char **args) {
  MUST(write_file(args[0], args[1]), "cannot write \"%s\" to %s", args[1], args[0]);
}

void step_try_write(char **args) {
  write_file(args[0], args[1]);
}
