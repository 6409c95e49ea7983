// The last steps before a command runs. A container's first process and an exec into it take the same ones.
#include "native.h"

#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <sys/resource.h>

enum { OPEN_FILES = 1 << 20 };

static size_t count_of(char **words) {
  size_t count = 0;
  while (words[count]) count++;
  return count;
}

void step_bound_capabilities(char **args) {
  uint64_t kept = number(args[0]);
  for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
    if (!(kept >> capability & 1)) MUST(prctl(PR_CAPBSET_DROP, capability), "cannot drop a capability");
}

// Whoever started lxpod must leave no mark on a container: not their keys, and not their limit on open files.
static void forget_caller(void) {
  syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
  struct rlimit limit = {OPEN_FILES, OPEN_FILES};
  if (setrlimit(RLIMIT_NOFILE, &limit) == 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void step_user(char **args) {
  uid_t uid = number(args[0]);
  gid_t gid = number(args[1]);
  size_t count = count_of(args + 2);
  gid_t *groups = calloc(count + 1, sizeof *groups);
  if (!groups) fail("cannot set the groups");
  for (size_t i = 0; i < count; i++) groups[i] = number(args[2 + i]);
  forget_caller();
  MUST(prctl(PR_SET_KEEPCAPS, 1), "cannot keep capabilities");
  MUST(setgroups(count, groups), "cannot set the groups");
  MUST(setresgid(gid, gid, gid), "cannot become the group %u", gid);
  MUST(setresuid(uid, uid, uid), "cannot become the user %u", uid);
  prctl(PR_SET_DUMPABLE, 0);
  free(groups);
}

void step_capabilities(char **args) {
  uint64_t kept = number(args[0]), ambient = number(args[1]);
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2] = {{kept, kept, ambient}, {kept >> 32, kept >> 32, ambient >> 32}};
  MUST(syscall(SYS_capset, &header, sets), "cannot set the capabilities");
  for (int capability = 0; capability < 64; capability++)
    if (ambient >> capability & 1)
      MUST(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0), "cannot raise an ambient capability");
}

void step_no_new_privileges(char **args) {
  (void)args;
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "cannot set no_new_privs");
}

// After the flags come four numbers for each instruction.
void step_seccomp(char **args) {
  static struct sock_filter code[BPF_MAXINSNS];
  struct sock_fprog program = {.filter = code};
  for (char **word = args + 1; word[0] && word[1] && word[2] && word[3]; word += 4) {
    if (program.len == LENGTH(code)) refuse("the seccomp profile is too large");
    code[program.len++] = (struct sock_filter){number(word[0]), number(word[1]), number(word[2]), number(word[3])};
  }
  MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, (int)number(args[0]), &program), "cannot load the seccomp filter");
}

// Leaves the streams, and the control socket until the exec succeeds.
static void start_afresh(void) {
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
  umask(022);
  if (control > 3) syscall(SYS_close_range, 3, control - 1, 0);
  syscall(SYS_close_range, control + 1, ~0U, 0);
}

// The arguments are the number of variables, the variables, and the command. Unlike execvp, it never hands a file that
// the kernel can't run to a shell.
void step_exec(char **args) {
  size_t variables = number(args[0]);
  if (variables + 1 >= count_of(args)) refuse("there is no command to run");
  char **command = args + 1 + variables;
  environ = memmove(args, args + 1, variables * sizeof *args);
  environ[variables] = NULL;
  start_afresh();

  if (strchr(*command, '/')) MUST(execve(*command, command, environ), "cannot run %s", *command);
  int cause = ENOENT;
  char *folders = strdupa(getenv("PATH") ?: "");
  for (const char *folder; (folder = strsep(&folders, ":"));) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", *folder ? folder : ".", *command);
    execve(path, command, environ);
    if (errno != ENOENT && errno != ENOTDIR) cause = errno;
  }
  if (cause == ENOENT) refuse("cannot run %s: executable file not found in $PATH", *command);
  errno = cause;
  fail("cannot run %s", *command);
}
