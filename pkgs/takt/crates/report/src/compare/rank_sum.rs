//! The exact rank-sum test (Wilcoxon, Mann and Whitney). Maxima have long tails and come in
//! small numbers, which rules out tests that assume a distribution.

pub(super) struct RankSum {
    /// Two-sided: how often shuffling the values between the groups parts them this far.
    pub p_value: f64,
    pub second_is_lower: bool,
}

pub(super) fn test(first: &[f64], second: &[f64]) -> RankSum {
    let all = [first, second].concat();
    // Equal values share their ranks; doubled, those stay whole numbers.
    let doubled_rank = |value: &f64| {
        let below = all.iter().filter(|other| *other < value).count();
        2 * below + all.iter().filter(|other| *other == value).count() + 1
    };
    let observed: usize = second.iter().map(doubled_rank).sum();

    // ways[k][sum]: how many choices of k values have that sum of ranks.
    let highest_sum = all.len() * (all.len() + 1);
    let mut ways = vec![vec![0.0; highest_sum + 1]; second.len() + 1];
    ways[0][0] = 1.0;
    for rank in all.iter().map(doubled_rank) {
        for k in (0..second.len()).rev() {
            for sum in 0..=highest_sum - rank {
                ways[k + 1][sum + rank] += ways[k][sum];
            }
        }
    }
    let ways = &ways[second.len()];
    let [as_low, as_high, any] =
        [&ways[..=observed], &ways[observed..], ways].map(|ways| ways.iter().sum::<f64>());
    RankSum {
        p_value: (2.0 * as_low.min(as_high) / any).min(1.0),
        second_is_lower: as_low < as_high,
    }
}

/// The p-value of two groups of these sizes that do not overlap at all.
pub(crate) fn lowest_p_value(first: usize, second: usize) -> f64 {
    let orders: f64 = (1..=second)
        .map(|k| (first + k) as f64 / k as f64)
        .product();
    2.0 / orders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_trying_every_shuffle() {
        let values = [3.0, 1.0, 4.0, 1.0, 5.0, 9.0, 4.0, 6.0, 5.0, 8.0];
        let picks = |mask: u32, wanted: bool| -> Vec<f64> {
            let picked = (0..10).filter(|n| (mask >> n & 1 == 1) == wanted);
            picked.map(|n| values[n]).collect()
        };
        // Mann and Whitney's form of the statistic: the pairs that the second group wins.
        let wins = |mask: u32| -> i32 {
            let (first, second) = (picks(mask, false), picks(mask, true));
            let against = |b: &f64| first.iter().map(|a| b.total_cmp(a) as i32).sum::<i32>();
            second.iter().map(against).sum()
        };
        let shuffles: Vec<u32> = (0..1024u32).filter(|mask| mask.count_ones() == 4).collect();
        let all_wins: Vec<i32> = shuffles.iter().map(|&mask| wins(mask)).collect();
        for (&mask, won) in shuffles.iter().zip(&all_wins) {
            let as_low = all_wins.iter().filter(|other| *other <= won).count();
            let as_high = all_wins.iter().filter(|other| *other >= won).count();
            let found = test(&picks(mask, false), &picks(mask, true));
            let expected = (2.0 * as_low.min(as_high) as f64 / 210.0).min(1.0);
            assert_eq!(
                (found.p_value, found.second_is_lower),
                (expected, as_low < as_high)
            );
        }
    }
}
