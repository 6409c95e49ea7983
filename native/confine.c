// The last steps before a command runs: user, capabilities, seccomp and exec. Init and the exec helper share them.
#include "native.h"

#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <sys/resource.h>

enum { OPEN_FILES = 1 << 20, MAX_FILTERS = 4 };

static struct filter {
  int flags;
  struct sock_fprog program;
} filters[MAX_FILTERS];
static size_t filter_count;
static const char *program;

static size_t count_words(char **words) {
  size_t count = 0;
  while (words[count]) count++;
  return count;
}

void step_bound_capabilities(char **args) {
  uint64_t kept = parse_int(args[0]);
  for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
    if (!(kept >> capability & 1)) MUST(prctl(PR_CAPBSET_DROP, capability), "cannot drop a capability");
}

// Keeps a container from inheriting lxpod's session keyring. EDQUOT is harmless: it occurs only in a user namespace,
// and by then liblxc, or an earlier call as the host's root, has already replaced the keyring.
void replace_session_keyring(void) {
  if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS && errno != EDQUOT)
    fatal_errno("cannot make a session keyring");
}

// Best-effort: if the hard limit may not be raised, the soft limit is raised to it.
static void raise_open_files_limit(void) {
  struct rlimit limit = {OPEN_FILES, OPEN_FILES};
  if (setrlimit(RLIMIT_NOFILE, &limit) == 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void step_user(char **args) {
  uid_t uid = parse_int(args[0]);
  gid_t gid = parse_int(args[1]);
  size_t count = count_words(args + 2);
  gid_t *groups = calloc(count + 1, sizeof *groups);
  if (!groups) fatal_errno("cannot set the groups");
  for (size_t i = 0; i < count; i++) groups[i] = parse_int(args[2 + i]);
  replace_session_keyring();
  raise_open_files_limit();
  MUST(prctl(PR_SET_KEEPCAPS, 1), "cannot keep capabilities");
  MUST(setgroups(count, groups), "cannot set the groups");
  MUST(setresgid(gid, gid, gid), "cannot become the group %u", gid);
  MUST(setresuid(uid, uid, uid), "cannot become the user %u", uid);
  MUST(prctl(PR_SET_DUMPABLE, 0), "cannot hide from other processes");
  free(groups);
}

void step_capabilities(char **args) {
  uint64_t kept = parse_int(args[0]), ambient = parse_int(args[1]);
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

// Stores a filter for step_exec to load. The arguments are the flags, then four numbers for each BPF instruction.
void step_seccomp(char **args) {
  size_t length = count_words(args + 1) / 4;
  if (filter_count == MAX_FILTERS || length > BPF_MAXINSNS) fatal("the seccomp profile is too large");
  struct sock_filter *code = calloc(length, sizeof *code);
  if (!code) fatal_errno("cannot read the seccomp filter");
  char **word = args + 1;
  for (size_t i = 0; i < length; i++, word += 4)
    code[i] = (struct sock_filter){parse_int(word[0]), parse_int(word[1]), parse_int(word[2]), parse_int(word[3])};
  filters[filter_count++] = (struct filter){parse_int(args[0]), {length, code}};
}

// Resets what an exec would inherit. Only the streams stay open, and the control socket until the exec succeeds.
static void reset_inherited_state(void) {
  // Zeros mean SIG_DFL and the empty set. These are raw system calls, because libc skips its own reserved signals.
  static const uint64_t ZEROS[4];
  for (int signal_number = 1; signal_number < NSIG; signal_number++)
    if (signal_number != SIGKILL && signal_number != SIGSTOP)
      MUST(syscall(SYS_rt_sigaction, signal_number, ZEROS, NULL, sizeof *ZEROS), "cannot reset signal %d",
           signal_number);
  MUST(syscall(SYS_rt_sigprocmask, SIG_SETMASK, ZEROS, NULL, sizeof *ZEROS), "cannot unblock the signals");
  MUST(syscall(SYS_umask, 022), "cannot set the umask");
  if (control > 3) MUST(syscall(SYS_close_range, 3, control - 1, 0), "cannot close lxpod's files");
  MUST(syscall(SYS_close_range, control + 1, ~0U, 0), "cannot close lxpod's files");
}

// A filter may refuse any system call, so only execve may follow this.
static void load_filters(void) {
  for (struct filter *each = filters; each < filters + filter_count; each++)
    MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, each->flags, &each->program), "cannot load the seccomp filter");
}

void step_program(char **args) {
  program = args[0];
}

// The arguments are the number of environment variables, the variables, and the command. It searches PATH as execvp
// does, but never falls back to a shell for a file that the kernel can't execute.
void step_exec(char **args) {
  size_t variables = parse_int(args[0]);
  if (variables >= count_words(args + 1)) fatal("there is no command to run");
  char **command = args + 1 + variables;
  environ = memmove(args, args + 1, variables * sizeof *args);
  environ[variables] = NULL;
  reset_inherited_state();
  load_filters();

  if (program) MUST(execve(program, command, environ), "cannot run %s", program);
  if (strchr(*command, '/')) MUST(execve(*command, command, environ), "cannot run %s", *command);
  int cause = ENOENT;
  char *directories = strdupa(getenv("PATH") ?: "");
  for (const char *directory; (directory = strsep(&directories, ":"));) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", *directory ? directory : ".", *command);
    execve(path, command, environ);
    if (errno != ENOENT && errno != ENOTDIR) cause = errno;
  }
  if (cause == ENOENT) fatal("cannot run %s: executable file not found in $PATH", *command);
  errno = cause;
  fatal_errno("cannot run %s", *command);
}
