/* The messages between `takt robot` and the controller: little-endian words of 32 bits.
 * Angles are whole thousandths of a degree, so no message can hold a NaN.
 * pkgs/takt/crates/channel/src/robot/protocol.rs is the host's side. */
#ifndef ROBOT_PROTOCOL_H
#define ROBOT_PROTOCOL_H

#include <stdint.h>

#define JOINTS 6
#define COMMAND_MAGIC 0x43524b54u /* "TKRC" */
#define STATUS_MAGIC 0x53524b54u  /* "TKRS" */
#define PROTOCOL_VERSION 1u

enum command_kind {
  COMMAND_ENABLE = 1, /* Starts the pulses at `target_mdeg`. Only while they are off. */
  COMMAND_MOVE,
  COMMAND_KEEP_MOVING, /* Keeps a move alive. It starts none, and gets no answer. */
  COMMAND_HOLD,
  COMMAND_OFF,
  COMMAND_PROBE /* Writes the present pulses again, for the benchmark. */
};

struct command {
  uint32_t magic, version, kind, sequence;
  /* Both from the newest status, which proves the command recent and meant for this start. */
  uint32_t start_id, seen_ms;
  uint32_t speed_deg_s;
  int32_t target_mdeg[JOINTS];
};

enum state {
  STATE_OFF = 0, /* The position is unknown, and nothing is written. */
  STATE_HOLDING,
  STATE_MOVING,
  STATE_FAULT /* The last status of a controller whose driver failed. */
};

/* Why it is in that state. */
enum cause {
  CAUSE_STARTED = 0,
  CAUSE_COMMANDED,
  CAUSE_ARRIVED,
  CAUSE_COMMANDS_STOPPED,
  CAUSE_BAD_COMMAND
};

enum answer {
  ANSWER_DONE = 0,
  ANSWER_MALFORMED,
  ANSWER_STALE,
  ANSWER_BEYOND_LIMITS,
  ANSWER_WRONG_STATE
};

struct limits {
  uint32_t speed_deg_s, hold_after_ms;
  int32_t min_mdeg[JOINTS], max_mdeg[JOINTS];
};

#define NOT_COUNTED UINT32_MAX

/* Sent only after the driver has written `pulse_ns`. */
struct status {
  uint32_t magic, version, start_id, now_ms;
  uint32_t sequence, answer; /* of the last command */
  uint32_t state, cause, driver_errno;
  uint32_t cycle_us, priority, overruns, mode_switches;
  int32_t position_mdeg[JOINTS];
  uint32_t pulse_ns[JOINTS];
  struct limits limits;
  char driver[16];
};

_Static_assert(sizeof(struct command) == 52 && sizeof(struct status) == 172, "the host's sizes");

#endif
