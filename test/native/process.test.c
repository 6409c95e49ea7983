#include "harness.h"

// This process's PID and start time, as the arguments of a step. `skew` falsifies the start time.
static char **own_id(int skew) {
  static char pid[32], start_time[32], *id[] = {pid, start_time, NULL};
  long long ticks;
  const char *fields = strrchr(read_file("/proc/self/stat"), ')');
  CHECK(sscanf(fields, ") %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %lld", &ticks));
  sprintf(pid, "%d", getpid());
  sprintf(start_time, "%lld", ticks + skew);
  return id;
}

TEST(a_process_is_found_whatever_its_name) {
  int directory;
  char **id = own_id(0);
  prctl(PR_SET_NAME, "a) 1 2 (b");
  CHECK(open_process(id, &directory) >= 0 && directory >= 0);
}

TEST(a_reused_pid_is_not_signalled) {
  int directory;
  char **id = own_id(-1);
  CHECK(open_process(id, &directory) < 0 && directory < 0);
  step_signal(WORDS(id[0], id[1], "9"));
}

TEST(a_captured_program_gets_its_input_and_variables) {
  int replies = connect_control();
  if (fork() == 0) {
    step_capture(WORDS("in"));
    step_exec(WORDS("2", "PATH=/missing:/usr/bin:/bin", "A=b", "sh", "-c", "cat; printf $A >&2; exit 3"));
  }
  close(control);
  CHECK_TEXT(read_to_end(replies), "value 3\nvalue 696e\nvalue 62\ndone\n");
}

TEST(exec_says_why_a_command_does_not_run) {
  write_file("script", "true");
  CHECK_FATAL(step_exec(WORDS("1", "PATH=.", "none")), "cannot run none: executable file not found in $PATH");
  CHECK_FATAL(step_exec(WORDS("1", "PATH=.", "script")), "cannot run script: Permission denied");
  chmod("script", 0755);
  CHECK_FATAL(step_exec(WORDS("0", "./script")), "cannot run ./script: Exec format error");
  CHECK_FATAL(step_exec(WORDS("1", "A=b")), "there is no command to run");
  CHECK_FATAL(step_exec(WORDS("-1", "true")), "there is no command to run");
}
