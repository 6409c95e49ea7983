// Finds a process by its PID and its start time. The handles that result can never come to mean another process.
#include "native.h"

enum { START_TIME_FIELD = 22 };

int target = -1, target_folder = -1;

static long long start_time_in(int folder) {
  char text[1024] = "";
  int fd = openat(folder, "stat", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return -1;
  ssize_t size = read(fd, text, sizeof text - 1);
  close(fd);
  // The second field is the command's name, which may hold anything.
  const char *field = size > 0 ? strrchr(text, ')') : NULL;
  for (int i = 2; field && i < START_TIME_FIELD; i++) field = strchr(field + 1, ' ');
  return field ? atoll(field) : -1;
}

// The process is older than this call. So if it still has the PID after the handles are made, they are its own.
int open_process(char **id, int *folder) {
  char path[32];
  pid_t pid = number(id[0]);
  snprintf(path, sizeof path, "/proc/%d", pid);
  int process = syscall(SYS_pidfd_open, pid, 0);
  *folder = process < 0 ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  // A PID that a thread has taken gives EINVAL or ENOENT.
  if (*folder < 0 && errno != ESRCH && errno != ENOENT && errno != EINVAL) fail("cannot open the process %d", pid);
  if (*folder >= 0 && start_time_in(*folder) == number(id[1])) return process;
  close(process);
  close(*folder);
  return *folder = -1;
}

void step_target(char **args) {
  close(target);
  close(target_folder);
  target = open_process(args, &target_folder);
  if (target < 0) refuse("the process %s is gone", args[0]);
}

void step_signal(char **args) {
  int folder, process = open_process(args, &folder);
  if (process < 0) return;
  if (syscall(SYS_pidfd_send_signal, process, (int)number(args[2]), NULL, 0) < 0 && errno != ESRCH)
    fail("cannot signal the process %s", args[0]);
  close(process);
  close(folder);
}
