//! The input layer, which maps words and buckets to rows of the input matrix.

use super::file::NO_ROW;
use super::hashing::NgramHasher;
use super::matrix::WeightMatrix;
use crate::collections::Vocabulary;
use crate::runtime::prefetch;

pub struct InputLayer {
    /// A word's id is its row.
    pub words: Vocabulary,
    pub hasher: NgramHasher,
    /// If the buckets are pruned, the row of each, or [`NO_ROW`].
    pub bucket_rows: Option<Vec<u32>>,
    /// Whether a bucket without a row counts toward the mean as a zero vector. It does in models
    /// trained here, and is ignored in fastText's files.
    pub counts_pruned_buckets: bool,
    pub matrix: WeightMatrix,
}

impl InputLayer {
    /// Replaces `buckets` by their rows, and returns how many count toward the mean.
    #[inline(always)]
    pub fn map_buckets_to_rows(&self, buckets: &mut Vec<u32>) -> usize {
        let bucket_count = buckets.len();
        match &self.bucket_rows {
            None => buckets.iter_mut().for_each(|bucket| *bucket += self.words.word_count() as u32),
            Some(rows) => {
                buckets.iter().take(256).for_each(|&bucket| prefetch(rows, bucket as usize));
                let mut row_count = 0;
                for index in 0..bucket_count {
                    buckets[row_count] = rows[buckets[index] as usize];
                    row_count += usize::from(buckets[row_count] != NO_ROW);
                }
                buckets.truncate(row_count);
            }
        }
        if self.counts_pruned_buckets { bucket_count } else { buckets.len() }
    }

    /// Appends the rows of `word` and of its subwords to `rows`, and returns how many count toward
    /// the mean. `buckets`, which must be empty, and `padded` are scratch space.
    #[inline(always)]
    pub fn append_word_rows(
        &self,
        word: &[u8],
        rows: &mut Vec<u32>,
        buckets: &mut Vec<u32>,
        padded: &mut Vec<u8>,
    ) -> usize {
        self.hasher.for_each_subword(word, padded, |bucket| buckets.push(bucket));
        let subword_count = self.map_buckets_to_rows(buckets);
        let word_row = self.words.id(word);
        rows.extend(word_row);
        rows.append(buckets);
        usize::from(word_row.is_some()) + subword_count
    }

    pub fn sum_rows(&self, rows: &[u32]) -> Vec<f32> {
        let mut sums = vec![0.0; self.matrix.dim];
        self.matrix.add_rows(rows, &mut sums);
        sums
    }

    /// Returns the sum of the rows of `word` and its subwords, and how many count toward the mean.
    pub fn sum_word_rows(&self, word: &[u8]) -> (Vec<f32>, usize) {
        let mut rows = Vec::new();
        let count = self.append_word_rows(word, &mut rows, &mut Vec::new(), &mut Vec::new());
        (self.sum_rows(&rows), count)
    }
}
