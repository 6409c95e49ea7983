// The gate. liblxc starts the launcher as a container's first process, and it runs nothing until the starter connects
// from outside and tells it what to become. The gate opens once: the starter removes its socket.
#include "native.h"

#define GATE "/dev/.lxpod-gate"

enum { LAUNCHER_PATIENCE_MS = 120000, STARTER_PATIENCE_MS = 60000, MOST_FILES = 4 };

static int gate = -1;

static struct sockaddr_un address_of(const char *path) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (strlen(path) >= sizeof address.sun_path) refuse("the path %s is too long for a socket", path);
  strcpy(address.sun_path, path);
  return address;
}

int listen_at(const char *path) {
  struct sockaddr_un address = address_of(path);
  int fd = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket");
  fchmod(fd, 0600);
  MUST(bind(fd, (struct sockaddr *)&address, sizeof address) ?: listen(fd, 64), "cannot listen at %s", path);
  return fd;
}

void wait_at_gate(void) {
  control = STDERR_FILENO;
  int listener = listen_at(GATE);
  if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, LAUNCHER_PATIENCE_MS) < 1)
    refuse("this container belongs to lxpod, which alone can start it");
  // Above the streams, in case liblxc left one of them closed.
  int connection = MUST(accept4(listener, NULL, NULL, SOCK_CLOEXEC), "cannot open the gate");
  control = MUST(fcntl(connection, F_DUPFD_CLOEXEC, 3), "cannot open the gate");
  close(connection);
  close(listener);
}

void step_gate(char **args) {
  (void)args;
  struct sockaddr_un address = address_of(GATE);
  gate = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket");
  for (int waited = 0; connect(gate, (struct sockaddr *)&address, sizeof address) < 0; waited++) {
    if (waited == STARTER_PATIENCE_MS) fail("cannot reach the container's first process");
    if (poll(&(struct pollfd){target, POLLIN, 0}, 1, 1) > 0) refuse("the container's first process ended too early");
  }
  MUST(unlink(GATE), "cannot close the gate");
}

void step_launcher(char **words) {
  send_words(gate, words);
  await_reply(gate);
}

struct parcel {
  struct msghdr message;
  struct iovec data;
  char byte;
  _Alignas(struct cmsghdr) char files[CMSG_SPACE(MOST_FILES * sizeof(int))];
};

static struct cmsghdr *prepare(struct parcel *parcel, size_t count) {
  *parcel = (struct parcel){.data = {&parcel->byte, 1}};
  parcel->message = (struct msghdr){.msg_iov = &parcel->data, .msg_iovlen = 1, .msg_control = parcel->files};
  parcel->message.msg_controllen = CMSG_SPACE(count * sizeof(int));
  return CMSG_FIRSTHDR(&parcel->message);
}

// Hands the launcher its streams, and the user namespace if there is one.
void step_send_streams(char **args) {
  (void)args;
  int files[MOST_FILES] = {streams.inner[0], streams.inner[1], streams.inner[2], user_namespace};
  size_t count = user_namespace < 0 ? 3 : 4;
  struct parcel parcel;
  struct cmsghdr *header = prepare(&parcel, count);
  *header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), files, count * sizeof(int));
  send_words(gate, (char *[]){"1", "receive-streams", NULL});
  MUST(sendmsg(gate, &parcel.message, 0), "the container's first process is gone");
  await_reply(gate);
  close_inner_streams();
}

void step_receive_streams(char **args) {
  (void)args;
  struct parcel parcel;
  struct cmsghdr *header = prepare(&parcel, MOST_FILES);
  MUST(recvmsg(control, &parcel.message, MSG_CMSG_CLOEXEC), "cannot receive the streams");
  if (header->cmsg_len < CMSG_LEN(sizeof streams.inner)) refuse("the container may not receive its streams");
  int files[MOST_FILES] = {-1, -1, -1, -1};
  memcpy(files, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
  memcpy(streams.inner, files, sizeof streams.inner);
  user_namespace = files[3];
}
