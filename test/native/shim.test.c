#include "harness.h"

// Starts a shim beside a shell script, which stands in for a container, and returns the shim's socket address.
static struct sockaddr_un start_shim(char *script) {
  char uid[16], gid[16];
  sprintf(uid, "%d", getuid());
  sprintf(gid, "%d", getgid());
  step_streams(WORDS("stdin", uid, gid));
  pid_t container = fork();
  if (container == 0) {
    step_use_streams(WORDS(""));
    execl("/bin/sh", "sh", "-c", script, NULL);
  }
  close_inner_streams();
  target = syscall(SYS_pidfd_open, container, 0);
  int replies = connect_control();
  if (fork() == 0) {
    step_log(WORDS("log"));
    step_listen(WORDS("socket"));
    step_shim(WORDS("stdin-once"));
  }
  close(control);
  for (int i = 0; i < 3; i++) close(streams.outer[i]);
  CHECK(strstr(read_to_end(replies), "done\n"));
  return (struct sockaddr_un){AF_UNIX, "socket"};
}

// Sends a request, checks that the reply starts as expected, and returns the connection.
static int ask(struct sockaddr_un shim, const char *request, const char *expected) {
  char reply[64] = "";
  int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK(connect(fd, (struct sockaddr *)&shim, sizeof shim) == 0 && write_all(fd, request, strlen(request)));
  CHECK(recv(fd, reply, strlen(expected), MSG_WAITALL) > 0);
  CHECK_TEXT(reply, expected);
  return fd;
}

TEST(attached_clients_and_the_log_get_all_the_output) {
  struct sockaddr_un shim = start_shim("cat; yes | head -c 1000000");
  int output = ask(shim, "stdout\n", "done\n"), waiter = ask(shim, "wait\n", "done\n");
  int input = ask(shim, "stdin\n", "done\n");
  write_all(input, "hi\n", 3);
  close(input);
  const char *received = read_to_end(output);
  CHECK(!strncmp(received, "hi\ny\n", 5) && strlen(received) == 1000003);
  CHECK_TEXT(read_to_end(waiter), "");
  CHECK(strstr(read_file("log"), "stdout F hi\n"));
}

TEST(attached_clients_cannot_take_the_slot_for_wait) {
  struct sockaddr_un shim = start_shim("cat");
  int input = ask(shim, "stdin\n", "done\n");
  for (int i = 0; i < 94; i++) ask(shim, "stdout\n", "done\n");
  ask(shim, "stdout\n", "error too many clients are attached\n");
  int waiter = ask(shim, "wait\n", "done\n");
  close(input);
  CHECK_TEXT(read_to_end(waiter), "");
}
