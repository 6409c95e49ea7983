// Finds, signals and forks processes. A process is identified by its PID and its start time, and then held by a pidfd,
// so a reused PID is never mistaken for it.
#include "native.h"

#include <dirent.h>
#include <linux/sched.h>

enum { START_TIME_FIELD = 22 };

int target = -1, target_proc = -1;

static long long read_start_time(int directory) {
  char text[1024] = "";
  int fd = openat(directory, "stat", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return -1;
  ssize_t size = read(fd, text, sizeof text - 1);
  close(fd);
  // The second field is the command's name in parentheses, which may itself contain spaces and parentheses.
  const char *field = size > 0 ? strrchr(text, ')') : NULL;
  for (int i = 2; field && i < START_TIME_FIELD; i++) field = strchr(field + 1, ' ');
  return field ? atoll(field) : -1;
}

// Takes a PID and a start time. Returns a pidfd and opens the directory in /proc, or returns -1 if the process is gone.
// The start time is checked after both are open, which proves that they belong to this process.
int open_process(char **id, int *directory) {
  char path[32];
  pid_t pid = parse_int(id[0]);
  snprintf(path, sizeof path, "/proc/%d", pid);
  int process = syscall(SYS_pidfd_open, pid, 0);
  *directory = process < 0 ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  // EINVAL or ENOENT means that the PID has been reused by a thread.
  if (*directory < 0 && errno != ESRCH && errno != ENOENT && errno != EINVAL)
    fatal_errno("cannot open the process %d", pid);
  if (*directory >= 0 && read_start_time(*directory) == parse_int(id[1])) return process;
  close(process);
  close(*directory);
  return *directory = -1;
}

void step_target(char **args) {
  close(target);
  close(target_proc);
  target = open_process(args, &target_proc);
  if (target < 0) fatal("the process %s is gone", args[0]);
}

void step_signal(char **args) {
  int directory, process = open_process(args, &directory);
  if (process < 0) return;
  if (syscall(SYS_pidfd_send_signal, process, (int)parse_int(args[2]), NULL, 0) < 0 && errno != ESRCH)
    fatal_errno("cannot signal the process %s", args[0]);
  close(process);
  close(directory);
}

static int socket_option(int fd, int name) {
  int value = 0;
  getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
  return value;
}

// Takes a PID, a start time and a command. Runs the command with copies of the process's listening TCP sockets, or
// without them if the process is gone or the kernel forbids it.
void exec_with_listeners(char **args) {
  int directory, process = open_process(args, &directory);
  DIR *files = process < 0 ? NULL : fdopendir(openat(directory, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (struct dirent *file; files && (file = readdir(files));) {
    int fd = *file->d_name == '.' ? -1 : syscall(SYS_pidfd_getfd, process, atoi(file->d_name), 0);
    if (socket_option(fd, SO_ACCEPTCONN) && socket_option(fd, SO_DOMAIN) != AF_UNIX) fcntl(fd, F_SETFD, 0);
    else close(fd);
  }
  MUST(execvp(args[2], args + 2), "cannot run %s", args[2]);
}

static int unified = -1, task_files[32];
static size_t task_file_count;

// Each argument is a cgroup v2 directory, or the `tasks` file of a cgroup v1.
void step_cgroups(char **args) {
  for (; *args && task_file_count < LENGTH(task_files); args++) {
    int fd = open(*args, O_WRONLY | O_CLOEXEC);
    if (fd >= 0) task_files[task_file_count++] = fd;
    else unified = MUST(errno == EISDIR ? open(*args, O_PATH | O_CLOEXEC) : -1, "cannot open the cgroup %s", *args);
  }
}

// Forks directly into the chosen cgroups. Moving a process afterwards takes a global lock for many milliseconds.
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

// Continues in a child that is in the Pod's cgroups and in a session of its own. The parent replies with the child's
// PID, and exits.
void detach(uint64_t flags) {
  int parent[2];
  MUST(pipe2(parent, O_CLOEXEC), "cannot make a pipe");
  pid_t child = fork_into_cgroups(flags);
  if (child > 0) {
    reply("value %d\n", child);
    _exit(0);
  }
  close(parent[1]);
  // Wait for the pipe to close as the parent exits, so that the parent's reply comes first.
  MUST(read(parent[0], &(char){0}, 1), "cannot wait for the parent");
  close(parent[0]);
  setsid();
  MUST(chdir("/"), "cannot enter /");
}
