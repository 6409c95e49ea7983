// The counterpart of probe.js for SCTP. It uses raw sockets, which a kernel without SCTP has too. A probe is an INIT chunk
// whose initiate tag is the probe's ID, and gets no answer.
#include <arpa/inet.h>
#include <netdb.h>
#include <poll.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct init_packet {
  uint16_t source_port, destination_port;
  uint32_t verification_tag, checksum;
  uint8_t type, flags;
  uint16_t length;
  uint32_t initiate_tag, window;
  uint16_t outbound_streams, inbound_streams;
  uint32_t sequence_number;
};

enum { INIT = 1 };

// Connection tracking ignores a packet whose checksum is wrong.
static uint32_t crc32c(const uint8_t *bytes, size_t size) {
  uint32_t crc = ~0u;
  while (size--) {
    crc ^= *bytes++;
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return htole32(~crc);
}

static void send_probe(const char *line, int ipv4, int ipv6) {
  static unsigned sent;
  char address[INET6_ADDRSTRLEN];
  unsigned id, port;
  struct addrinfo *target;
  if (sscanf(line, "%u SCTP %45s %u", &id, address, &port) != 3 || getaddrinfo(address, NULL, NULL, &target)) return;
  struct init_packet packet = {
      .source_port = htons(2000 + sent++ % 60000),
      .destination_port = htons(port),
      .type = INIT,
      .length = htons(sizeof packet - offsetof(struct init_packet, type)),
      .initiate_tag = htonl(id),
      .window = htonl(1500),
      .outbound_streams = htons(1),
      .inbound_streams = htons(1),
  };
  packet.checksum = crc32c((uint8_t *)&packet, sizeof packet);
  sendto(target->ai_family == AF_INET ? ipv4 : ipv6, &packet, sizeof packet, 0, target->ai_addr, target->ai_addrlen);
  freeaddrinfo(target);
}

static void receive_probe(int fd) {
  uint8_t bytes[1500];
  char address[INET6_ADDRSTRLEN];
  struct sockaddr_storage peer;
  socklen_t peer_size = sizeof peer;
  struct init_packet packet;
  ssize_t size = recvfrom(fd, bytes, sizeof bytes, 0, (struct sockaddr *)&peer, &peer_size);
  if (size < (ssize_t)sizeof packet) return;
  // Only an IPv4 socket delivers the IP header too.
  memcpy(&packet, bytes + (peer.ss_family == AF_INET ? (bytes[0] & 15) * 4 : 0), sizeof packet);
  getnameinfo((struct sockaddr *)&peer, peer_size, address, sizeof address, NULL, 0, NI_NUMERICHOST);
  if (packet.type == INIT) printf("received %u %s\n", ntohl(packet.initiate_tag), address);
}

int main(void) {
  int ipv4 = socket(AF_INET, SOCK_RAW, IPPROTO_SCTP), ipv6 = socket(AF_INET6, SOCK_RAW, IPPROTO_SCTP);
  struct pollfd fds[] = {{.fd = ipv4, .events = POLLIN}, {.fd = ipv6, .events = POLLIN}, {.fd = 0, .events = POLLIN}};
  char line[100];
  // Lines in stdin's buffer would be hidden from poll.
  setvbuf(stdin, NULL, _IONBF, 0);
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("idle");
  while (poll(fds, 3, -1) > 0) {
    if (fds[0].revents) receive_probe(ipv4);
    else if (fds[1].revents) receive_probe(ipv6);
    else if (!fgets(line, sizeof line, stdin)) break;
    else if (strcmp(line, "stop\n") == 0) puts("idle");
    else send_probe(line, ipv4, ipv6);
  }
}
