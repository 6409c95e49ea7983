// Runs a program with its input and output in memory files, which saves lxpod a socket for each stream.
#include "native.h"

#include <sys/mman.h>
#include <sys/wait.h>

// Returns in a child, which runs the remaining steps. The parent waits, and replies with the exit code and the output.
void step_capture(char **args) {
  int files[3], report[2], status;
  for (int i = 0; i < 3; i++) files[i] = MUST(memfd_create("stream", MFD_CLOEXEC), "cannot make a file in memory");
  if (!write_all(files[0], args[0], strlen(args[0]))) fatal_errno("cannot store the input");
  lseek(files[0], 0, SEEK_SET);
  MUST(pipe2(report, O_CLOEXEC), "cannot make a pipe");
  pid_t command = fork_into_cgroups(0);
  if (command == 0) {
    close(control);
    control = report[1];
    for (int i = 0; i < 3; i++) MUST(dup2(files[i], i), "cannot set up the streams");
    setsid();
    return;
  }
  close(report[1]);
  await_reply(report[0]);

  int ended = MUST(syscall(SYS_pidfd_open, command, 0), "cannot watch the command");
  struct pollfd watched[] = {{control, POLLIN, 0}, {ended, POLLIN, 0}};
  while (!watched[0].revents && !watched[1].revents) poll(watched, LENGTH(watched), -1);
  if (watched[0].revents) {
    kill(-command, SIGKILL); // The whole process group, as a CNI plugin starts other plugins.
    _exit(1);
  }
  waitpid(command, &status, 0);
  reply_with_status(status);
  for (int i = 1; i < 3; i++) reply_with_file(files[i], "the program's output");
  reply("done\n");
  _exit(0);
}
