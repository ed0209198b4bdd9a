//! Scalar quantization by Lloyd's algorithm (1982). With sorted values and prefix sums, an
//! iteration costs one binary search for each centroid.

const MAX_ITERATIONS: usize = 200;

pub struct Quantizer {
    /// In ascending order.
    pub centroids: Vec<f32>,
}

impl Quantizer {
    /// Fits `centroid_count` centroids. They start at evenly spaced quantiles of the distinct
    /// `values`.
    pub fn fit(mut values: Vec<f32>, centroid_count: usize) -> Self {
        values.sort_unstable_by(f32::total_cmp);
        let mut prefix_sums = vec![0.0];
        prefix_sums.extend(values.iter().scan(0.0, |sum, &value| {
            *sum += f64::from(value);
            Some(*sum)
        }));
        let mut distinct = values.clone();
        distinct.dedup();
        let get_quantile =
            |bin: usize| distinct.get((2 * bin + 1) * distinct.len() / (2 * centroid_count));
        let mut centroids: Vec<f32> =
            (0..centroid_count).map(|bin| get_quantile(bin).copied().unwrap_or(0.0)).collect();
        let iteration_count = if distinct.len() > centroid_count {
            MAX_ITERATIONS.min((1 << 20) / centroid_count + 1)
        } else {
            0
        };
        for _ in 0..iteration_count {
            let mut start = 0;
            for bin in 0..centroid_count {
                let upper_bound =
                    centroids.get(bin + 1).map_or(f32::MAX, |next| next.midpoint(centroids[bin]));
                let end = start + values[start..].partition_point(|&value| value <= upper_bound);
                if end > start {
                    let sum = prefix_sums[end] - prefix_sums[start];
                    centroids[bin] = (sum / (end - start) as f64) as f32;
                }
                start = end;
            }
        }
        centroids.sort_unstable_by(f32::total_cmp);
        Self { centroids }
    }

    /// Returns the index of the centroid that is nearest to `value`.
    pub fn encode(&self, value: f32) -> u64 {
        let centroids = &self.centroids;
        let upper =
            centroids.partition_point(|&centroid| centroid < value).min(centroids.len() - 1);
        let is_lower_nearer = upper > 0 && value - centroids[upper - 1] < centroids[upper] - value;
        (upper - usize::from(is_lower_nearer)) as u64
    }
}
