// A container's init process and its start barrier, which does the job of runc's exec FIFO. liblxc starts this program
// as PID 1, and it waits on a socket inside the container. The shim connects from outside, unlinks the socket so that
// nothing else can, and sends the steps that end in the container's command.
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
  // Keep the socket off descriptors 0 to 2, which are free if liblxc left a standard stream closed.
  int connection = MUST(accept4(listener, NULL, NULL, SOCK_CLOEXEC), "cannot pass the start barrier");
  control = MUST(fcntl(connection, F_DUPFD_CLOEXEC, 3), "cannot pass the start barrier");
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
  MUST(unlink(START_BARRIER), "cannot remove the start barrier");
}

void step_in_init(char **words) {
  send_words(init_socket, words);
  await_reply(init_socket);
}

// A one-byte message that carries descriptors (SCM_RIGHTS).
struct fd_message {
  struct msghdr message;
  struct iovec data;
  char byte;
  _Alignas(struct cmsghdr) char files[CMSG_SPACE(MAX_FILES * sizeof(int))];
};

static struct cmsghdr *init_fd_message(struct fd_message *buffer, size_t count) {
  *buffer = (struct fd_message){.data = {&buffer->byte, 1}};
  buffer->message = (struct msghdr){.msg_iov = &buffer->data, .msg_iovlen = 1, .msg_control = buffer->files};
  buffer->message.msg_controllen = CMSG_SPACE(count * sizeof(int));
  return CMSG_FIRSTHDR(&buffer->message);
}

// Passes init the descriptors of its streams, and of the user namespace if there is one.
void step_send_streams(char **args) {
  (void)args;
  int files[MAX_FILES] = {streams.inner[0], streams.inner[1], streams.inner[2], user_namespace};
  size_t count = user_namespace < 0 ? 3 : 4;
  struct fd_message buffer;
  struct cmsghdr *header = init_fd_message(&buffer, count);
  *header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), files, count * sizeof(int));
  send_words(init_socket, (char *[]){"1", "receive-streams", NULL});
  MUST(sendmsg(init_socket, &buffer.message, 0), "the container's first process is gone");
  await_reply(init_socket);
  close_inner_streams();
}

void step_receive_streams(char **args) {
  (void)args;
  struct fd_message buffer;
  struct cmsghdr *header = init_fd_message(&buffer, MAX_FILES);
  MUST(recvmsg(control, &buffer.message, MSG_CMSG_CLOEXEC), "cannot receive the streams");
  if (header->cmsg_len < CMSG_LEN(sizeof streams.inner)) fatal("the container may not receive its streams");
  int files[MAX_FILES] = {-1, -1, -1, -1};
  memcpy(files, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
  memcpy(streams.inner, files, sizeof streams.inner);
  user_namespace = files[3];
}
