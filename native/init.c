// The gate. liblxc starts the launcher as a container's first process, and it runs nothing until the starter connects
// from outside and tells it what to become. The gate opens once: the starter removes its socket.
#include "native.h"

#define START_BARRIER "/dev/.lxpod-gate"

enum { INIT_TIMEOUT_MS = 120000, CONNECT_TIMEOUT_MS = 60000, MAX_FILES = 4 };

static int init_socket = -1;

static struct sockaddr_un unix_address(const char *path) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (strlen(path) >= sizeof address.sun_path) fatal("the path %s is too long for a socket", path);
  strcpy(address.sun_path, path);
  return address;
}

int listen_at(const char *path) {
  struct sockaddr_un address = unix_address(path);
  int fd = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket");
  fchmod(fd, 0600);
  MUST(bind(fd, (struct sockaddr *)&address, sizeof address) ?: listen(fd, 64), "cannot listen at %s", path);
  return fd;
}

void wait_at_start_barrier(void) {
  control = STDERR_FILENO;
  int listener = listen_at(START_BARRIER);
  if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, INIT_TIMEOUT_MS) < 1)
    fatal("this container belongs to lxpod, which alone can start it");
  // Above the streams, in case liblxc left one of them closed.
  int connection = MUST(accept4(listener, NULL, NULL, SOCK_CLOEXEC), "cannot open the gate");
  control = MUST(fcntl(connection, F_DUPFD_CLOEXEC, 3), "cannot open the gate");
  close(connection);
  close(listener);
}

void step_connect_init(char **args) {
  (void)args;
  struct sockaddr_un address = unix_address(START_BARRIER);
  init_socket = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket");
  for (int waited = 0; connect(init_socket, (struct sockaddr *)&address, sizeof address) < 0; waited++) {
    if (waited == CONNECT_TIMEOUT_MS) fatal_errno("cannot reach the container's first process");
    if (poll(&(struct pollfd){target, POLLIN, 0}, 1, 1) > 0) fatal("the container's first process ended too early");
  }
  MUST(unlink(START_BARRIER), "cannot close the gate");
}

void step_in_init(char **words) {
  send_words(init_socket, words);
  await_reply(init_socket);
}

struct fd_message {
  struct msghdr message;
  struct iovec data;
  char byte;
  _Alignas(struct cmsghdr) char files[CMSG_SPACE(MAX_FILES * sizeof(int))];
};

static struct cmsghdr *init_fd_message(struct fd_message *fd_message, size_t count) {
  *fd_message = (struct fd_message){.data = {&fd_message->byte, 1}};
  fd_message->message =
      (struct msghdr){.msg_iov = &fd_message->data, .msg_iovlen = 1, .msg_control = fd_message->files};
  fd_message->message.msg_controllen = CMSG_SPACE(count * sizeof(int));
  return CMSG_FIRSTHDR(&fd_message->message);
}

// Hands the launcher its streams, and the user namespace if there is one.
void step_send_streams(char **args) {
  (void)args;
  int files[MAX_FILES] = {streams.inner[0], streams.inner[1], streams.inner[2], user_namespace};
  size_t count = user_namespace < 0 ? 3 : 4;
  struct fd_message fd_message;
  struct cmsghdr *header = init_fd_message(&fd_message, count);
  *header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), files, count * sizeof(int));
  send_words(init_socket, (char *[]){"1", "receive-streams", NULL});
  MUST(sendmsg(init_socket, &fd_message.message, 0), "the container's first process is gone");
  await_reply(init_socket);
  close_inner_streams();
}

void step_receive_streams(char **args) {
  (void)args;
  struct fd_message fd_message;
  struct cmsghdr *header = init_fd_message(&fd_message, MAX_FILES);
  MUST(recvmsg(control, &fd_message.message, MSG_CMSG_CLOEXEC), "cannot receive the streams");
  if (header->cmsg_len < CMSG_LEN(sizeof streams.inner)) fatal("the container may not receive its streams");
  int files[MAX_FILES] = {-1, -1, -1, -1};
  memcpy(files, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
  memcpy(streams.inner, files, sizeof streams.inner);
  user_namespace = files[3];
}
