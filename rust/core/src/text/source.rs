//! The interface of a sequence of records, and parallel processing of its batches.

use std::path::PathBuf;

use super::{Batch, Chunk};
use crate::runtime::for_each_ordered;
use crate::{Job, Result};

/// A sequence of records that is read once, in order.
pub trait Source {
    /// Returns the next records, which take about `target_bytes`, or `None` at the end.
    fn next_chunk(&mut self, target_bytes: usize) -> Result<Option<Chunk>>;
}

/// One file or one collection of texts, with the name that error messages show for it.
pub struct NamedSource {
    pub name: PathBuf,
    pub source: Box<dyn Source + Send>,
}

/// A prefix of `source` that ends once `remaining_bytes` have been read. If `remaining_bytes` is
/// still positive at the end, `source` itself has ended.
pub struct LimitedSource<'a> {
    pub source: &'a mut dyn Source,
    pub remaining_bytes: usize,
}

impl Source for LimitedSource<'_> {
    fn next_chunk(&mut self, target_bytes: usize) -> Result<Option<Chunk>> {
        if self.remaining_bytes == 0 {
            return Ok(None);
        }
        Ok(self.source.next_chunk(target_bytes)?.inspect(|chunk| {
            self.remaining_bytes = self.remaining_bytes.saturating_sub(chunk.bytes());
        }))
    }
}

/// Runs `process` on batches of about `batch_bytes` on the job's threads, and passes the results
/// to `sink` in input order.
pub fn process_batches<R: Send>(
    source: &mut dyn Source,
    batch_bytes: usize,
    job: &Job,
    process: impl Fn(&Batch) -> Result<R> + Sync,
    sink: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    // The first batches are small, so that a short input is also spread over the threads.
    let mut target_bytes = 8 << 10;
    let chunks = std::iter::from_fn(|| {
        target_bytes = batch_bytes.min(target_bytes + target_bytes / 4);
        source.next_chunk(target_bytes).transpose()
    });
    for_each_ordered(job, chunks, |chunk| process(&*chunk.decode(job)?), sink)
}

/// Concatenates, in input order, the values that `process` appends for each batch.
pub fn collect_batches<T: Send>(
    source: &mut dyn Source,
    job: &Job,
    process: impl Fn(&Batch, &mut Vec<T>) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let collect_batch = |batch: &Batch| {
        let mut batch_values = Vec::new();
        process(batch, &mut batch_values).map(|()| batch_values)
    };
    process_batches(source, 64 << 10, job, collect_batch, |batch_values| {
        values.extend(batch_values);
        Ok(())
    })?;
    Ok(values)
}
