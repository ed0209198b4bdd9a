//! One value for each possible link of a sentence pair, in one direction.

/// A row-major matrix with one row per generated word. Column 0 is NULL, the next columns are the
/// conditioning words, and zeros pad each row to `stride`, which is a multiple of 16.
///
/// It holds translation probabilities first, which inference replaces with posteriors.
#[derive(Default)]
pub struct LinkMatrix {
    pub values: Vec<f32>,
    pub conditioning_length: usize,
    pub generated_length: usize,
    pub stride: usize,
}

impl LinkMatrix {
    /// Returns the rows without their padding.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.stride).map(|row| &row[..=self.conditioning_length])
    }

    /// Returns the value of the link between two zero-based word positions.
    #[inline(always)]
    pub fn get(&self, conditioning_position: usize, generated_position: usize) -> f32 {
        self.values[generated_position * self.stride + conditioning_position + 1]
    }
}
