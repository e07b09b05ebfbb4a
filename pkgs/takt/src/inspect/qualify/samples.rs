//! What the tracers print (kernel/trace/trace_output.c), summed up for each CPU.

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct CpuNoise {
    pub cpu: u32,
    /// Whether Linux keeps its own work off this CPU.
    pub isolated: bool,
    /// How long hwlat had interrupts off.
    pub hwlat_sampled_s: f64,
    /// 0 when no gap was over 1 µs.
    pub hwlat_max_us: u64,
    pub osnoise_sampled_s: f64,
    pub osnoise_max_us: u64,
    /// The longest gap in the periods in which Linux did nothing on this CPU.
    pub osnoise_hardware_max_us: u64,
    /// System management interrupts. `None` where they cannot be counted.
    pub smis: Option<u64>,
}

/// `None` for a line that is no sample, such as a notice of lost events.
pub(crate) fn add_line(cpus: &mut [CpuNoise], line: &str) -> Option<()> {
    let (head, sample) = line.split_once(": ")?;
    let number: u32 = head.rsplit_once('[')?.1.split_once(']')?.0.parse().ok()?;
    let noise = cpus.iter_mut().find(|it| it.cpu == number)?;
    if let Some((_, gaps)) = sample.split_once("inner/outer(us):") {
        let (inner, outer) = gaps.split_whitespace().next()?.split_once('/')?;
        let gap_us = u64::max(inner.parse().ok()?, outer.parse().ok()?);
        noise.hwlat_max_us = noise.hwlat_max_us.max(gap_us);
        return Some(());
    }
    let words: Vec<_> = sample.split_whitespace().collect();
    let [
        runtime_us,
        _noise,
        _available,
        max_us,
        _hardware,
        _nmi,
        irq,
        softirq,
        thread,
    ] = words[..]
    else {
        return None;
    };
    let (runtime_us, max_us): (u32, u64) = (runtime_us.parse().ok()?, max_us.parse().ok()?);
    noise.osnoise_sampled_s += f64::from(runtime_us) / 1e6;
    noise.osnoise_max_us = noise.osnoise_max_us.max(max_us);
    if [irq, softirq, thread] == ["0"; 3] {
        noise.osnoise_hardware_max_us = noise.osnoise_hardware_max_us.max(max_us);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_worst_of_each_cpu_and_knows_what_is_no_sample() {
        let blank = |cpu| CpuNoise {
            cpu,
            ..CpuNoise::default()
        };
        let mut cpus = [blank(2), blank(13)];
        for line in [
            "  hwlatd/2-812   [002] d......  91.204: #1     inner/outer(us):    7/12345 ts:1700000000.000000001 count:3",
            "  hwlatd/2-812   [002] d......  92.204: #2     inner/outer(us):    9/4     ts:1700000001.000000001 count:1",
            "     <...>-813   [013] d......  92.204: #3     inner/outer(us):   31/0     ts:1700000001.000000001 count:1 nmi-total:2 nmi-count:1",
            " osnoise/13-820  [013] .......  95.000: 250000        190  99.92400      80      0      0      2      0      1",
            " osnoise/13-820  [013] .......  95.250: 250000         11  99.99560      11      1      0      0      0      0",
        ] {
            assert_eq!(add_line(&mut cpus, line), Some(()), "{line}");
        }
        for line in [
            "CPU:2 [LOST 12 EVENTS]",
            " osnoise/2-819 [002] ....... 95.0: run_osnoise: negative noise!",
            "  hwlatd/3-812 [003] d...... 92.2: #2 inner/outer(us): 9/4 ts:1.0 count:1",
        ] {
            assert_eq!(add_line(&mut cpus, line), None, "{line}");
        }
        let second = CpuNoise {
            hwlat_max_us: 31,
            osnoise_sampled_s: 0.5,
            osnoise_max_us: 80,
            osnoise_hardware_max_us: 11,
            ..blank(13)
        };
        assert_eq!(
            cpus,
            [
                CpuNoise {
                    hwlat_max_us: 12345,
                    ..blank(2)
                },
                second
            ]
        );
    }
}
