//! Writes n-gram counts as text.

use std::io::Write;
use std::path::Path;

use super::line_writer::NgramLineWriter;
use crate::io::write_atomically;
use crate::ngram::count::NgramCounts;
use crate::{Job, Result};

impl NgramCounts {
    /// Writes one line of `words TAB count` for each n-gram, from the lowest order to the highest.
    pub fn write_tsv(&self, path: &Path, job: &Job) -> Result<()> {
        let writer = NgramLineWriter::new(&self.trie, path, job)?;
        let write_count = |count: &u64, text: &mut Vec<u8>| drop(write!(text, "\t{count}"));
        write_atomically(path, |output| {
            (1..=self.trie.order()).try_for_each(|order| {
                writer.write_order(order, |count| count, |_, _| {}, write_count, output)
            })
        })
    }
}
