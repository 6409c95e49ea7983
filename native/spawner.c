// The spawner is a fork server: forking it is many times faster than forking Node.js. Node.js can't pass descriptors
// over a socket, so lxpod opens one connection for each descriptor that the child needs. Each connection starts with a
// header that names the descriptor. The control socket comes last, and causes the fork.
#include "native.h"

static struct header {
  unsigned char descriptor;
  char role[7];
} header;

static bool read_header(int connection) {
  return recv(connection, &header, sizeof header, MSG_WAITALL) == sizeof header;
}

// Overwrites the arguments in place with the child's role, so that `ps` shows it.
static void set_role_argument(char **argv) {
  char *end = argv[1];
  for (char **word = argv + 1; *word; word++) end = strchr(*word, '\0');
  memset(argv[1], 0, end - argv[1]);
  memcpy(argv[1], header.role, sizeof header.role);
}

// Returns in each child, with its role as the first argument. The spawner itself exits when lxpod does.
void serve_forks(char **argv) {
  const char *path = argv[2];
  unlink(path);
  int listener = listen_at(path), dev_null = MUST(open("/dev/null", O_RDWR | O_CLOEXEC), "cannot open /dev/null");
  MUST(listen(listener, SOMAXCONN), "cannot listen at %s", path);
  signal(SIGCHLD, SIG_IGN);
  reply("done\n");

  for (bool streams_given = false;;) {
    for (int i = 0; i < 3 && !streams_given; i++) dup2(dev_null, i);
    struct pollfd watched[] = {{control, POLLIN, 0}, {listener, POLLIN, 0}};
    poll(watched, LENGTH(watched), -1);
    if (watched[0].revents) _exit(unlink(path) < 0);
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    bool has_header = read_header(connection);
    streams_given = has_header && header.descriptor < control;
    if (streams_given) dup2(connection, header.descriptor);
    pid_t child = has_header && !streams_given ? fork() : 1;
    if (child == 0) {
      dup2(connection, control);
      syscall(SYS_close_range, control + 1, ~0U, 0);
      signal(SIGCHLD, SIG_DFL);
      return set_role_argument(argv);
    }
    if (child < 0) dprintf(connection, "error cannot start a process: %s\n", strerror(errno));
    close(connection);
  }
}
