/* Drives takt_health.h from standard input: report MEMORY. A line is "LATE_NS RUN_NS OVERRUNS", or
 * anything else for a pause. With no line at all, it reports with system calls forbidden. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <takt_health.h>

int main(int count, char **words) {
  static struct takt_health health;
  long long late_ns, run_ns;
  unsigned overruns, lines = 0;
  char line[100];
  int error = count == 2 ? takt_health_open(&health, words[1]) : -EINVAL;
  for (; fgets(line, sizeof line, stdin); lines++) {
    if (sscanf(line, "%lld %lld %u", &late_ns, &run_ns, &overruns) == 3)
      takt_health_report(&health, late_ns, run_ns, overruns);
    else
      takt_health_pause(&health);
  }
  if (lines == 0) {
    struct sock_filter only_exit[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {4, only_exit};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
      return 99;
    for (int cycle = 0; cycle < 5000; cycle++)
      takt_health_report(&health, cycle, 1, cycle == 4990);
  }
  _exit(-error);
}
