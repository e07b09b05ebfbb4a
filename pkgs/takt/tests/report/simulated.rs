//! An invented run with one spike, printed as each tool would print it.

use std::collections::BTreeMap;

use serde_json::json;

const USUAL_US: u64 = 4;
const PER_SECOND: u64 = 1000;
const BUCKETS: u64 = 100;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Simulated {
    pub seconds: u64,
    pub threads: u64,
    pub spike_us: u64,
    /// From 1 to `seconds`.
    pub spike_second: u64,
    pub spike_thread: u64,
}

pub(crate) type Printer = fn(&Simulated) -> String;

pub(crate) const PRINTERS: [(&str, Printer); 11] = [
    ("latency", Simulated::latency),
    ("latency -g", Simulated::latency_plot),
    ("latmus -g", Simulated::latmus_plot),
    ("cyclictest -q", |run| run.cyclictest_frame(run.seconds)),
    ("cyclictest", Simulated::cyclictest_live),
    ("cyclictest -h", Simulated::cyclictest_histogram),
    ("cyclictest --json", Simulated::cyclictest_json),
    ("timerlat hist", Simulated::timerlat_histogram),
    ("timerlat top", Simulated::timerlat_top),
    ("oslat", Simulated::oslat),
    ("hwlatdetect", Simulated::hwlatdetect),
];

fn clock(seconds: u64) -> String {
    format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

fn latency_figures(max_us: u64) -> String {
    format!("      4.000|      4.000|{max_us:7}.000|       0|     0|")
}

impl Simulated {
    fn samples(&self) -> u64 {
        self.seconds * PER_SECOND
    }

    fn max_us(&self, thread: u64, by_second: u64) -> u64 {
        let is_hit = thread == self.spike_thread && by_second >= self.spike_second;
        if is_hit { self.spike_us } else { USUAL_US }
    }

    /// The spike goes into bucket `last` at most.
    fn buckets(&self, thread: u64, last: u64) -> BTreeMap<u64, u64> {
        let mut buckets = BTreeMap::from([(USUAL_US, self.samples() - 1)]);
        *buckets
            .entry(self.max_us(thread, self.seconds).min(last))
            .or_default() += 1;
        buckets
    }

    fn count(&self, thread: u64, bucket: u64) -> u64 {
        self.buckets(thread, BUCKETS)
            .get(&bucket)
            .copied()
            .unwrap_or(0)
    }

    fn filled_buckets(&self) -> impl Iterator<Item = u64> {
        let buckets = self.buckets(self.spike_thread, BUCKETS).into_keys();
        buckets.filter(|&us| us < BUCKETS)
    }

    fn each(&self, column: impl Fn(u64) -> String) -> String {
        (0..self.threads).map(column).collect()
    }

    /// The summary leaves out the last second.
    fn latency_summary(&self) -> String {
        latency_figures(self.max_us(self.spike_thread, self.seconds - 1))
    }

    pub(crate) fn latency(&self) -> String {
        let mut log = "== Sampling period: 1000 us\nwarming up...\n".to_owned();
        for second in 1..self.seconds {
            if second % 21 == 1 {
                let mode = "periodic user-mode task, 1000 us period, priority 99";
                log += &format!("RTT|  {}  ({mode})\n", clock(second));
            }
            let worst_us = self.max_us(self.spike_thread, second);
            let max_us = if second == self.spike_second {
                worst_us
            } else {
                USUAL_US
            };
            log += &format!(
                "RTD|{}      4.000|{worst_us:7}.000\n",
                latency_figures(max_us)
            );
        }
        for (us, count) in self.buckets(self.spike_thread, BUCKETS - 1) {
            log += &format!("HSD|    avg| {us:3} -{:3} | {count:8}\n", us + 1);
        }
        let (samples, time) = (self.samples(), clock(self.seconds));
        log += &format!("HSS|    avg| {samples:9}|      4.000|      0.100\n");
        log + &format!("RTS|{}    {time}/{time}\n", self.latency_summary())
    }

    fn latency_plot(&self) -> String {
        let buckets = self.buckets(self.spike_thread, BUCKETS - 1);
        let end = buckets.keys().max().unwrap() + 1;
        let point = |us| format!("{us}.5 {}\n", buckets.get(&us).unwrap_or(&0) + 1);
        format!(
            "# {} (periodic user-mode task, 1000 us period, priority 99)\n# {}\n4 1\n{}{end} 1\n",
            clock(self.seconds),
            self.latency_summary(),
            (USUAL_US..end).map(point).collect::<String>()
        )
    }

    fn latmus_plot(&self) -> String {
        let cells = self.buckets(self.spike_thread, BUCKETS - 1);
        let cells: String = cells
            .iter()
            .map(|(us, count)| format!("{us} {count}\n"))
            .collect();
        format!(
            "# test started on: today\n# sampling period: 1000 microseconds\n\
             # duration (hhmmss): {}\n# min latency: 4.000\n# avg latency: 4.000\n\
             # max latency: {}.000\n# sample count: {}\n{cells}",
            clock(self.seconds),
            self.spike_us,
            self.samples()
        )
    }

    fn cyclictest_frame(&self, second: u64) -> String {
        self.each(|n| {
            format!(
                "T:{n:2} (  811) P:99 I:1000 C:{:7} Min:      4 Act:    4 Avg:    4 Max:{:8}\n",
                second * PER_SECOND,
                self.max_us(n, second)
            )
        })
    }

    fn cyclictest_live(&self) -> String {
        let heading = "policy: fifo: loadavg: 0.50 0.40 0.30 1/120 812\n\n";
        let frame = |second| heading.to_owned() + &self.cyclictest_frame(second);
        let frames: Vec<_> = (0..=self.seconds).map(frame).collect();
        frames.join("\x1b[4A") + "plc:~# \n"
    }

    fn cyclictest_histogram(&self) -> String {
        let row = |us| {
            format!(
                "{us:06}{}\n",
                self.each(|n| format!(" {:06}", self.count(n, us)))
            )
        };
        let usual = self.each(|_| " 00004".into());
        format!(
            "# Histogram\n{}# Min Latencies:{usual}\n# Avg Latencies:{usual}\n# Max Latencies:{}\n\
             # Histogram Overflows:{}\n# Histogram Overflow at cycle number:\n",
            self.filled_buckets().map(row).collect::<String>(),
            self.each(|n| format!(" {:05}", self.max_us(n, self.seconds))),
            self.each(|n| format!(" {:05}", self.count(n, BUCKETS))),
        )
    }

    fn cyclictest_json(&self) -> String {
        let thread = |n| {
            let max = self.max_us(n, self.seconds);
            (
                n,
                json!({"cycles": self.samples(), "min": 4, "avg": 4.0, "max": max}),
            )
        };
        let time = |seconds| format!("Mon, 02 Feb 2026 {} +0000", clock(seconds));
        let results = json!({
            "file_version": 1, "cmdline:": "cyclictest -i1000 -d0", "return_code": 0,
            "start_time": time(0), "end_time": time(self.seconds), "resolution_in_ns": 0,
            "num_threads": self.threads,
            "thread": (0..self.threads).map(thread).collect::<BTreeMap<_, _>>(),
        });
        format!("{results:#}\n")
    }

    fn timerlat_histogram(&self) -> String {
        let row = |label: &str, figure: &dyn Fn(u64) -> u64| {
            format!("{label:6}{}\n", self.each(|n| format!("{:9} ", figure(n))))
        };
        let bucket = |us: u64| row(&us.to_string(), &|n| self.count(n, us));
        [
            "# RTLA timerlat histogram\n# Time unit is microseconds (us)\n".into(),
            format!("# Duration:   0 {}\n", clock(self.seconds)),
            format!("Index{}\n", self.each(|n| format!("   Thr-{n:03}"))),
            self.filled_buckets().map(bucket).collect(),
            row("over:", &|n| self.count(n, BUCKETS)),
            row("count:", &|_| self.samples()),
            row("min:", &|_| USUAL_US),
            row("avg:", &|_| USUAL_US),
            row("max:", &|n| self.max_us(n, self.seconds)),
        ]
        .concat()
    }

    fn timerlat_top(&self) -> String {
        let group = |max_us: u64| format!("        4         4         4 {max_us:9}");
        let row = |n| {
            let (irq, thread) = (group(USUAL_US), group(self.max_us(n, self.seconds)));
            format!("{n:3} #{:<9} |{irq} |{thread}\n", self.samples())
        };
        let titles = "IRQ Timer Latency (us) | Thread Timer Latency (us)";
        format!(
            "  0 {}   | {titles}\n{}",
            clock(self.seconds),
            self.each(row)
        )
    }

    fn oslat(&self) -> String {
        let row = |label: &str, unit: &str, figure: &dyn Fn(u64) -> u64| {
            format!(
                "{label}:\t{}{unit}\n",
                self.each(|n| format!(" {}", figure(n)))
            )
        };
        let bucket = |us| row(&format!("{:03} (us)", us + 1), "", &|n| self.count(n, us));
        [
            row("Core", "", &|n| n),
            row("Counter Freq", " (Mhz)", &|_| 2400),
            self.filled_buckets().map(bucket).collect(),
            row("101 (us)", " (including overflows)", &|n| {
                self.count(n, BUCKETS)
            }),
            row("Maximum", " (us)", &|n| self.max_us(n, self.seconds)),
            row("Duration", " (sec)", &|_| self.seconds),
        ]
        .concat()
    }

    fn hwlatdetect(&self) -> String {
        let Self {
            seconds, spike_us, ..
        } = self;
        format!(
            "hwlatdetect:  test duration {seconds} seconds\nLatency threshold: 3us\n\
             Max Latency: {spike_us}us\nSamples recorded: 1\nSamples exceeding threshold: 1\n\
             ts: 1770019200.1, inner:{spike_us}, outer:2, cpu:4\n"
        )
    }
}
