//! Seeded random number generators, and sampling from categorical distributions.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use xxhash_rust::xxh3::xxh3_64;

use super::top_k::select_top_k;

pub type SeededRng = Xoshiro256PlusPlus;

/// Returns an independent generator for one `partition` of one `step` of a computation.
pub fn create_rng(seed: u64, step: usize, partition: usize) -> SeededRng {
    SeededRng::seed_from_u64(xxh3_64(bytemuck::bytes_of(&[seed, step as u64, partition as u64])))
}

/// Samples an index by inverse transform, at the quantile `uniform` in [0, 1).
///
/// The `weights` are restricted to the `top_k` largest, and are raised to `1 / temperature`.
/// Temperature 0 selects the largest weight. Returns `None` if no weight is positive.
pub fn sample_index(
    weights: &[f32],
    temperature: f32,
    top_k: Option<usize>,
    uniform: f64,
) -> Option<usize> {
    if temperature == 0.0 {
        return select_top_k(weights, 1).first().map(|&index| index as usize);
    }
    if let Some(k) = top_k {
        let top_indices = select_top_k(weights, k);
        let top_weights: Vec<_> =
            top_indices.iter().map(|&index| weights[index as usize]).collect();
        return sample_index(&top_weights, temperature, None, uniform)
            .map(|rank| top_indices[rank] as usize);
    }
    if (temperature - 1.0).abs() > f32::EPSILON {
        let max_weight = weights.iter().copied().fold(0.0, f32::max);
        let apply_temperature = |&weight: &f32| {
            if weight > 0.0 { (weight / max_weight).powf(temperature.recip()) } else { 0.0 }
        };
        return find_quantile(&weights.iter().map(apply_temperature).collect::<Vec<_>>(), uniform);
    }
    find_quantile(weights, uniform)
}

/// Returns the index at which the cumulative sum of `weights` passes `quantile` of the total.
fn find_quantile(weights: &[f32], quantile: f64) -> Option<usize> {
    // Blocks are summed in independent lanes, which is several times faster than one running sum.
    const BLOCK_SIZE: usize = 512;
    let sum_block = |block: &[f32]| {
        let mut lanes = [0.0f32; 16];
        let (chunks, remainder) = block.as_chunks::<16>();
        for chunk in chunks {
            lanes = std::array::from_fn(|lane| lanes[lane] + chunk[lane]);
        }
        lanes.iter().chain(remainder).map(|&weight| f64::from(weight)).sum::<f64>()
    };
    let block_sums: Vec<f64> = weights.chunks(BLOCK_SIZE).map(sum_block).collect();
    let mut remaining_mass = quantile * block_sums.iter().sum::<f64>();
    let block_start = consume_mass(block_sums.into_iter(), &mut remaining_mass)? * BLOCK_SIZE;
    let block = weights[block_start..].iter().take(BLOCK_SIZE).map(|&weight| f64::from(weight));
    Some(block_start + consume_mass(block, &mut remaining_mass)?)
}

/// Subtracts `weights` from `remaining_mass` until one exceeds it, and returns that weight's index.
/// If rounding errors leave mass at the end, returns the index of the last positive weight.
fn consume_mass(weights: impl Iterator<Item = f64>, remaining_mass: &mut f64) -> Option<usize> {
    let mut last_index = None;
    for (index, weight) in weights.enumerate().filter(|(_, weight)| *weight > 0.0) {
        last_index = Some(index);
        if *remaining_mass < weight {
            break;
        }
        *remaining_mass -= weight;
    }
    last_index
}

/// Samples from a fixed distribution in constant time: Walker's alias method, with Vose's
/// construction.
pub struct AliasTable {
    entries: Vec<AliasEntry>,
}

#[derive(Clone, Copy)]
struct AliasEntry {
    /// The probability of returning the entry's own index, times 2^32.
    threshold: u32,
    /// The index to return otherwise.
    alias: u32,
}

impl AliasTable {
    /// `weights` must be finite, and at least one must be positive.
    pub fn new(mut weights: Vec<f64>) -> Self {
        let mean = weights.iter().sum::<f64>() / weights.len() as f64;
        let mut entries: Vec<_> =
            (0..weights.len() as u32).map(|alias| AliasEntry { threshold: 0, alias }).collect();
        let (mut underfull, mut overfull): (Vec<_>, Vec<_>) =
            (0..weights.len()).partition(|&index| weights[index] < mean);
        while let (Some(index), Some(&alias)) = (underfull.pop(), overfull.last()) {
            let threshold = (weights[index] / mean * 2f64.powi(32)) as u32;
            entries[index] = AliasEntry { threshold, alias: alias as u32 };
            weights[alias] -= mean - weights[index];
            underfull.extend(overfull.pop_if(|_| weights[alias] < mean));
        }
        Self { entries }
    }

    /// Returns the index that 64 uniform `random_bits` select.
    #[inline(always)]
    pub fn sample(&self, random_bits: u64) -> u32 {
        let scaled = u128::from(random_bits) * self.entries.len() as u128;
        let index = (scaled >> 64) as u32;
        let AliasEntry { threshold, alias } = self.entries[index as usize];
        std::hint::select_unpredictable(((scaled >> 32) as u32) < threshold, index, alias)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn alias_samples_follow_the_weights(weights in prop::collection::vec(0..9u8, 0..30)) {
            let weights: Vec<f64> = weights.into_iter().chain([1]).map(f64::from).collect();
            let total: f64 = weights.iter().sum();
            let table = AliasTable::new(weights.clone());
            let mut frequencies = vec![0.0; weights.len()];
            for step in 0..1u64 << 14 {
                frequencies[table.sample(step << 50 | 1 << 49) as usize] += 1.0 / 16_384.0;
            }
            for (frequency, weight) in frequencies.into_iter().zip(weights) {
                prop_assert!((frequency - weight / total).abs() < 2e-3);
            }
        }
    }
}
