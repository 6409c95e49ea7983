// Forks straight into cgroups. Moving a whole process afterwards takes a machine-wide lock, for many milliseconds.
#include "native.h"

#include <linux/sched.h>

static int unified = -1, task_files[32];
static size_t task_file_count;

// Each argument is a cgroup v2 folder, or the `tasks` file of a v1 one.
void step_cgroups(char **args) {
  for (; *args && task_file_count < LENGTH(task_files); args++) {
    int fd = open(*args, O_WRONLY | O_CLOEXEC);
    if (fd >= 0) task_files[task_file_count++] = fd;
    else unified = MUST(errno == EISDIR ? open(*args, O_PATH | O_CLOEXEC) : -1, "cannot open the cgroup %s", *args);
  }
}

pid_t fork_into_cgroups(uint64_t flags) {
  struct clone_args args = {.flags = flags, .exit_signal = SIGCHLD};
  if (unified >= 0) {
    args.flags |= CLONE_INTO_CGROUP;
    args.cgroup = unified;
  }
  pid_t child = MUST(syscall(SYS_clone3, &args, sizeof args), "cannot start a process");
  for (; task_file_count > 0; close(task_files[--task_file_count]))
    if (child == 0) MUST(write(task_files[task_file_count - 1], "0", 1), "cannot join a cgroup");
  if (unified >= 0) close(unified);
  unified = -1;
  return child;
}

// Carries on in a child that belongs to the Pod and not to whoever started us. Replies with its process ID.
void detach(uint64_t flags) {
  int parent[2];
  MUST(pipe2(parent, O_CLOEXEC), "cannot make a pipe");
  pid_t child = fork_into_cgroups(flags);
  if (child > 0) {
    reply("value %d\n", child);
    _exit(0);
  }
  close(parent[1]);
  // The pipe ends with the parent, whose reply must come before ours.
  MUST(read(parent[0], &(char){0}, 1), "cannot wait for the parent");
  close(parent[0]);
  setsid();
  MUST(chdir("/"), "cannot enter /");
}
