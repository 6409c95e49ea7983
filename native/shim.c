// The shim runs beside each container, outlives lxpod, and exits with the container. It copies the container's output
// to the log and to attached clients. A client connects to its socket and sends one line: `wait`, `stdin`, `stdout`,
// `stderr`, `reopen`, or `resize COLUMNS ROWS`.
#include "native.h"

#include <sys/time.h>

enum { MAX_CLIENTS = 96, UNFINISHED_LINE_MS = 100, MAX_FINAL_READS = 64, WAITER = 3 };

static struct client {
  int fd;
  int stream;  // 0 to 2, or WAITER for a client that only waits for the container's exit.
  size_t sent; // How much of its stream's current chunk the client has received.
} clients[MAX_CLIENTS];
static int client_count, listener = -1;

// The latest read from each stream. The next read waits until this chunk is delivered, which gives backpressure.
static struct chunk {
  size_t size;
  char data[1 << 16];
} chunks[3];
static size_t input_sent;
static bool input_once;

void step_listen(char **args) {
  listener = listen_at(args[0]);
}

static void close_stream(int stream) {
  close(streams.outer[stream]);
  streams.outer[stream] = -1;
}

static void drop_client(struct client *client) {
  close(client->fd);
  *client = clients[--client_count];
}

static void accept_client(void) {
  static const char *const ROLES[] = {"stdin\n", "stdout\n", "stderr\n", "wait\n"};
  int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
  if (fd < 0) return;
  struct timeval timeout = {.tv_sec = 2};
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  char request[64] = "";
  if (read(fd, request, sizeof request - 1) <= 0) return (void)close(fd);

  int role = 0;
  while (role <= WAITER && strcmp(request, ROLES[role])) role++;
  const char *problem = NULL;
  // The last slot is reserved for `wait`, so that attached clients can't lock lxpod out.
  if (role <= WAITER && client_count >= MAX_CLIENTS - (role != WAITER)) problem = "too many clients are attached";
  if (!strcmp(request, "reopen\n") && !reopen_log()) problem = strerror(errno);
  resize_terminal(request);
  dprintf(fd, problem ? "error %s\n" : "done\n", problem);
  if (problem || role > WAITER) close(fd);
  else clients[client_count++] = (struct client){fd, role, role < WAITER ? chunks[role].size : 0};
}

static bool is_behind(const struct client *client) {
  return client->stream > 0 && client->stream < WAITER && client->sent < chunks[client->stream].size;
}

static bool is_delivered(int stream) {
  for (int i = 0; i < client_count; i++)
    if (clients[i].stream == stream && is_behind(&clients[i])) return false;
  return true;
}

static bool read_output(int stream) {
  struct chunk *chunk = &chunks[stream];
  ssize_t size = read(streams.outer[stream], chunk->data, sizeof chunk->data);
  if (size == 0 || (size < 0 && errno != EAGAIN)) {
    // A terminal stays open: closing it would send SIGHUP to a process that may be about to reopen it.
    if (streams.terminal) streams.outer[stream] = -1;
    else close_stream(stream);
  }
  if (size <= 0) return false;
  chunk->size = size;
  log_output(stream, chunk->data, size);
  for (int i = 0; i < client_count; i++)
    if (clients[i].stream == stream) clients[i].sent = 0;
  return true;
}

static bool send_output(struct client *client, int flags) {
  struct chunk *chunk = &chunks[client->stream];
  ssize_t size = send(client->fd, chunk->data + client->sent, chunk->size - client->sent, flags);
  if (size > 0) client->sent += size;
  return size > 0 || (flags && errno == EAGAIN);
}

static bool read_input(struct client *client) {
  if (chunks[0].size > 0) return true;
  ssize_t size = recv(client->fd, chunks[0].data, sizeof chunks[0].data, MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN) return true;
  if (size > 0 && streams.outer[0] >= 0) chunks[0].size = size;
  if (size <= 0 && input_once && !streams.terminal) close_stream(0);
  return size > 0;
}

static void write_input(void) {
  ssize_t size = write(streams.outer[0], chunks[0].data + input_sent, chunks[0].size - input_sent);
  if (size < 0 && errno == EAGAIN) return;
  if (size < 0) close_stream(0);
  if (size < 0 || (input_sent += size) == chunks[0].size) chunks[0].size = input_sent = 0;
}

static struct pollfd poll_request(const struct client *client) {
  if (client->stream == 0) return (struct pollfd){chunks[0].size > 0 ? -1 : client->fd, POLLIN, 0};
  return (struct pollfd){client->fd, is_behind(client) ? POLLOUT : 0, 0};
}

// One round of the event loop. Returns false once the container has exited.
static bool serve(void) {
  enum { TARGET = 3, LISTENER, CLIENTS };
  struct pollfd watched[CLIENTS + MAX_CLIENTS] = {[TARGET] = {target, POLLIN, 0}, [LISTENER] = {listener, POLLIN, 0}};
  watched[0] = (struct pollfd){chunks[0].size > 0 ? streams.outer[0] : -1, POLLOUT, 0};
  for (int i = 1; i < 3; i++) watched[i] = (struct pollfd){is_delivered(i) ? streams.outer[i] : -1, POLLIN, 0};
  for (int i = 0; i < client_count; i++) watched[CLIENTS + i] = poll_request(&clients[i]);
  if (poll(watched, CLIENTS + client_count, log_has_unfinished_line() ? UNFINISHED_LINE_MS : -1) == 0) flush_log();

  for (int i = client_count - 1; i >= 0; i--) {
    struct client *client = &clients[i];
    if (!watched[CLIENTS + i].revents) continue;
    if (!(client->stream == 0 ? read_input(client) : is_behind(client) && send_output(client, MSG_DONTWAIT)))
      drop_client(client);
  }
  if (watched[0].revents) write_input();
  for (int i = 1; i < 3; i++)
    if (watched[i].revents) read_output(i);
  if (watched[LISTENER].revents) accept_client();
  return !watched[TARGET].revents;
}

// Delivers pending output. A client that reads nothing for two seconds is dropped, so that it can't delay the exit.
static void flush_clients(void) {
  for (int i = client_count - 1; i >= 0; i--) {
    bool ok = true;
    while (ok && is_behind(&clients[i])) ok = send_output(&clients[i], 0);
    if (!ok) drop_client(&clients[i]);
  }
}

void step_shim(char **args) {
  input_once = has_flag(args[0], "stdin-once");
  detach(0);
  signal(SIGTERM, SIG_IGN);
  reply("done\n");
  close(control);
  if (user_namespace >= 0) close(user_namespace);

  while (serve()) {
  }
  // Drain the remaining output. The reads are limited, because in a shared PID namespace a process can outlive the
  // container and keep writing.
  for (int stream = 1; stream < 3; stream++) {
    int reads = 0;
    do flush_clients();
    while (reads++ < MAX_FINAL_READS && read_output(stream));
  }
  flush_log();
  _exit(0);
}
