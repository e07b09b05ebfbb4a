/* Just enough of a master to drive one output of checks/scenarios/slaves.py on fieldbus0. */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ecrt.h"

enum { ETHER_TYPE = 0x88a4, READ = 1, WRITE = 2, READ_ALL = 7, WRITE_LOGICAL = 11, OP = 8 };

struct __attribute__((packed)) datagram {
  uint8_t command, index;
  uint16_t slave, address, length, events;
  uint8_t data[16];
  uint16_t working_counter;
};

struct __attribute__((packed)) frame {
  uint8_t addresses[12];
  uint16_t ether_type, length;
  struct datagram parts[4];
};

static struct bus {
  int socket;
  uint16_t position;
  bool is_out;
  struct frame back;
} the_bus;
static uint8_t outputs;

static struct datagram part(uint8_t command, uint16_t position, uint16_t address) {
  return (struct datagram){.command = command, .slave = -position, .address = address};
}

static int send_parts(struct bus *bus, const struct datagram parts[4]) {
  struct frame frame = {.ether_type = htons(ETHER_TYPE), .length = 0x1000 | sizeof frame.parts};
  memset(frame.addresses, 0xff, 6);
  memcpy(frame.parts, parts, sizeof frame.parts);
  for (int i = 0; i < 4; i++)
    frame.parts[i].length = sizeof parts->data | (i < 3) << 15;
  bus->is_out = send(bus->socket, &frame, sizeof frame, 0) > 0;
  return !bus->is_out;
}

ec_master_t *ecrt_request_master(unsigned index) {
  const struct sockaddr_ll port = {.sll_family = AF_PACKET,
                                   .sll_protocol = htons(ETHER_TYPE),
                                   .sll_ifindex = if_nametoindex("fieldbus0")};
  const struct timeval patience = {.tv_sec = 5};
  const int raw = the_bus.socket = socket(AF_PACKET, SOCK_RAW, 0);
  const bool has_failed = index || raw < 0 || bind(raw, (const void *)&port, sizeof port) ||
                          setsockopt(raw, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  return has_failed ? NULL : &the_bus;
}

void ecrt_release_master(ec_master_t *bus) { close(bus->socket); }

ec_domain_t *ecrt_master_create_domain(ec_master_t *bus) { return bus; }

ec_slave_config_t *ecrt_master_slave_config(ec_master_t *bus, uint16_t alias, uint16_t position,
                                            uint32_t vendor_id, uint32_t product_code) {
  bus->position = position;
  return !alias && vendor_id == 0x74616b74 && product_code == 1 ? bus : NULL;
}

int ecrt_slave_config_reg_pdo_entry(ec_slave_config_t *bus, uint16_t index, uint8_t subindex,
                                    ec_domain_t *domain, unsigned *bit) {
  *bit = subindex - 1;
  return bus == domain && index == 0x7000 && *bit < 8 ? 0 : -ENOENT;
}

int ecrt_master_activate(ec_master_t *bus) {
  struct datagram parts[4] = {part(WRITE, bus->position, 0x600)};
  /* Logical byte 0 is written to the slave's address 0x1000. */
  memcpy(parts[0].data, (uint8_t[]){0, 0, 0, 0, 1, 0, 0, 7, 0, 0x10, 0, 2, 1}, 13);
  for (int i = 1; i < 4; i++) {
    parts[i] = part(WRITE, bus->position, 0x120);
    parts[i].data[0] = 1 << i; /* PREOP, SAFEOP and OP */
  }
  return send_parts(bus, parts);
}

uint8_t *ecrt_domain_data(const ec_domain_t *bus) { return bus ? &outputs : NULL; }

int ecrt_master_send(ec_master_t *bus) {
  struct datagram parts[4] = {part(WRITE_LOGICAL, 0, 0), part(READ, bus->position, 0x130),
                              part(READ_ALL, 0, 0), part(READ, 0, 0x910)};
  parts[0].data[0] = outputs;
  return send_parts(bus, parts);
}

/* Unlike IgH's it waits for the frame, so that a busy test machine is no fault of the bus. */
int ecrt_master_receive(ec_master_t *bus) {
  memset(&bus->back, 0, sizeof bus->back);
  return !bus->is_out || recv(bus->socket, &bus->back, sizeof bus->back, 0) < 0;
}

int ecrt_domain_state(const ec_domain_t *bus, ec_domain_state_t *state) {
  state->wc_state = bus->back.parts[0].working_counter == 1 ? EC_WC_COMPLETE : EC_WC_ZERO;
  return 0;
}

int ecrt_slave_config_state(const ec_slave_config_t *bus, ec_slave_config_state_t *state) {
  state->operational = bus->back.parts[1].data[0] == OP;
  return 0;
}

int ecrt_master_state(const ec_master_t *bus, ec_master_state_t *state) {
  state->slaves_responding = bus->back.parts[2].working_counter;
  return 0;
}

int ecrt_master_reference_clock_time(const ec_master_t *bus, uint32_t *time_ns) {
  memcpy(time_ns, bus->back.parts[3].data, sizeof *time_ns);
  return 0;
}
