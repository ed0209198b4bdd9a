//! Fixed-point counts, whose sums do not depend on their order, and products of many probabilities.

/// The fixed-point representation of a count of 1.
pub const FIXED_POINT_SCALE: f64 = (1u64 << 24) as f64;

#[inline(always)]
pub fn to_fixed_point(count: f32) -> u64 {
    (count * FIXED_POINT_SCALE as f32 + 0.5) as i64 as u64
}

#[inline(always)]
pub fn from_fixed_point(count: u64) -> f64 {
    count as f64 / FIXED_POINT_SCALE
}

/// A product of many probabilities. It computes a logarithm only when it is about to underflow.
pub struct LikelihoodProduct {
    product: f64,
    /// The logarithm of the factors that are no longer in `product`.
    log_scale: f64,
}

impl LikelihoodProduct {
    pub const ONE: Self = Self { product: 1.0, log_scale: 0.0 };

    #[inline(always)]
    pub fn multiply(&mut self, probability: f32) {
        self.product *= f64::from(probability);
        if self.product < 1e-250 {
            *self = Self { product: 1.0, log_scale: self.ln() };
        }
    }

    pub fn ln(&self) -> f64 {
        self.log_scale + self.product.ln()
    }
}
