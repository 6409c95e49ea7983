// Forwards this process's standard streams: to a command for exec, or to a TCP port for port-forward. When a
// destination is full, its source is not read, which gives backpressure.
#include "native.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/wait.h>
#include <time.h>

// How long a command's children may keep writing after it has exited.
enum { LINGER_MS = 1000 };

struct flow {
  int from, to;
  size_t start, end;
  long must_deliver; // Bytes written before the command exited. LINGER_MS does not apply to them.
  char data[1 << 16];
};

static struct flow flows[3];

static void open_flow(struct flow *flow, int from, int to) {
  flow->from = to < 0 ? -1 : from;
  flow->to = to;
  fcntl(to, F_SETFL, O_NONBLOCK);
}

static void close_flow(struct flow *flow) {
  shutdown(flow->to, SHUT_WR);
  close(flow->to);
  close(flow->from);
  flow->from = -1;
  flow->start = flow->end = flow->must_deliver = 0;
}

static struct pollfd poll_request(const struct flow *flow) {
  return flow->start < flow->end ? (struct pollfd){flow->to, POLLOUT, 0} : (struct pollfd){flow->from, POLLIN, 0};
}

// Returns false on an error. The end of the input is not an error.
static bool copy_some(struct flow *flow) {
  if (flow->start == flow->end) {
    ssize_t size = read(flow->from, flow->data, sizeof flow->data);
    if (size < 0 && errno == EAGAIN) return true;
    if (size <= 0) return close_flow(flow), size == 0;
    flow->start = 0;
    flow->end = size;
  }
  ssize_t size = write(flow->to, flow->data + flow->start, flow->end - flow->start);
  if (size < 0 && errno != EAGAIN) return close_flow(flow), false;
  if (size < 0) return true;
  flow->start += size;
  flow->must_deliver -= size;
  return true;
}

static long now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void read_requests(pid_t command) {
  char text[256] = "";
  if (read(control, text, sizeof text - 1) <= 0) {
    if (command) kill(-command, SIGKILL);
    _exit(1);
  }
  for (char *rest = text, *line; (line = strsep(&rest, "\n"));) resize_terminal(line);
}

static bool has_output_left(const struct flow *flow, bool lingering) {
  return flow->from >= 0 && (lingering || flow->must_deliver > 0);
}

static _Noreturn void supervise(pid_t command) {
  int ended = MUST(syscall(SYS_pidfd_open, command, 0), "cannot watch the command"), status = 0;
  long deadline = 0;
  open_flow(&flows[0], STDIN_FILENO, streams.outer[0]);
  for (int i = 1; i < 3; i++) open_flow(&flows[i], streams.outer[i], i);
  reply("done\n");

  for (;;) {
    long left = deadline - now_ms();
    if (!command && !has_output_left(&flows[1], left > 0) && !has_output_left(&flows[2], left > 0)) break;
    struct pollfd watched[] = {poll_request(&flows[0]),
                               poll_request(&flows[1]),
                               poll_request(&flows[2]),
                               {control, POLLIN, 0},
                               {ended, POLLIN, 0}};
    poll(watched, LENGTH(watched) - !command, !command && left > 0 ? left : -1);
    for (int i = 0; i < 3; i++)
      if (watched[i].revents) copy_some(&flows[i]);
    if (watched[3].revents) read_requests(command);
    if (watched[4].revents) {
      waitpid(command, &status, 0);
      command = 0;
      deadline = now_ms() + LINGER_MS;
      for (int i = 1; i < 3; i++) {
        int unread = 0;
        ioctl(flows[i].from, FIONREAD, &unread);
        flows[i].must_deliver = unread + flows[i].end - flows[i].start;
      }
    }
  }
  reply_with_status(status);
  for (int i = 0; i < 3; i++) close(i);
  // Keep reading until lxpod closes the socket. If a late `resize` failed to send, lxpod would drop the socket without
  // reading the exit code.
  for (char ignored[256]; read(control, ignored, sizeof ignored) > 0;) continue;
  _exit(0);
}

// Returns in a child, which runs the remaining steps. The parent stays outside the container and forwards the streams.
void step_supervise(char **args) {
  (void)args;
  int report[2];
  MUST(pipe2(report, O_CLOEXEC), "cannot make a pipe");
  pid_t command = fork_into_cgroups(0);
  if (command == 0) {
    close(control);
    control = report[1];
    return;
  }
  close(report[1]);
  close_inner_streams();
  await_reply(report[0]);
  supervise(command);
}

static int dial(const void *address, socklen_t size) {
  int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
  return fd < 0 || connect(fd, address, size) < 0 ? -1 : fd;
}

void step_connect(char **args) {
  in_port_t port = htons(parse_int(args[0]));
  struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
  int connection = dial(&four, sizeof four), cause = errno;
  if (connection < 0) connection = dial(&six, sizeof six);
  errno = cause;
  MUST(connection, "cannot connect to port %s in the Pod", args[0]);
  setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  open_flow(&flows[0], STDIN_FILENO, dup(connection));
  open_flow(&flows[1], connection, STDOUT_FILENO);
  reply("done\n");

  while (flows[0].from >= 0 || flows[1].from >= 0) {
    struct pollfd watched[] = {poll_request(&flows[0]), poll_request(&flows[1]), {control, POLLIN, 0}};
    poll(watched, LENGTH(watched), -1);
    if (watched[0].revents) copy_some(&flows[0]);
    if (watched[2].revents || (watched[1].revents && !copy_some(&flows[1]))) _exit(1);
  }
  _exit(0);
}
