/* Stands in for the part of IgH's interface that guests/blink uses. Debian does not have IgH. */
#ifndef ECRT_H
#define ECRT_H

#include <stdint.h>

typedef struct bus ec_master_t, ec_domain_t, ec_slave_config_t;
typedef struct {
  enum { EC_WC_ZERO, EC_WC_INCOMPLETE, EC_WC_COMPLETE } wc_state;
} ec_domain_state_t;
typedef struct {
  unsigned operational;
} ec_slave_config_state_t;
typedef struct {
  unsigned slaves_responding;
} ec_master_state_t;

#define EC_WRITE_BIT(byte, bit, is_set) (*(byte) = (*(byte) & ~(1 << (bit))) | (is_set) << (bit))

ec_master_t *ecrt_request_master(unsigned index);
void ecrt_release_master(ec_master_t *bus);
ec_domain_t *ecrt_master_create_domain(ec_master_t *bus);
ec_slave_config_t *ecrt_master_slave_config(ec_master_t *bus, uint16_t alias, uint16_t position,
                                            uint32_t vendor_id, uint32_t product_code);
int ecrt_slave_config_reg_pdo_entry(ec_slave_config_t *bus, uint16_t index, uint8_t subindex,
                                    ec_domain_t *domain, unsigned *bit);
int ecrt_master_activate(ec_master_t *bus);
uint8_t *ecrt_domain_data(const ec_domain_t *bus);

int ecrt_master_send(ec_master_t *bus);
int ecrt_master_receive(ec_master_t *bus);
int ecrt_domain_state(const ec_domain_t *bus, ec_domain_state_t *state);
int ecrt_slave_config_state(const ec_slave_config_t *bus, ec_slave_config_state_t *state);
int ecrt_master_state(const ec_master_t *bus, ec_master_state_t *state);
int ecrt_master_reference_clock_time(const ec_master_t *bus, uint32_t *time_ns);

/* Each of its frames holds the whole cycle anyway. */
static inline int ecrt_domain_process(ec_domain_t *bus) { return !bus; }
static inline int ecrt_domain_queue(ec_domain_t *bus) { return !bus; }
static inline int ecrt_master_sync_slave_clocks(ec_master_t *bus) { return !bus; }
static inline int ecrt_master_application_time(ec_master_t *bus, uint64_t time_ns) {
  return !bus || !time_ns;
}

#endif
