//! Reads sentence pairs as one [`Source`], in which each source sentence is followed by its target.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::side_splitter::SideSplitter;
use crate::text::{Batch, Chunk, NamedSource, Record, Source};
use crate::{Error, Job, Parameter, Result, message};

/// How the inputs of a [`Bitext`] store sentence pairs.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BitextLayout {
    /// Each line of each input is a pair, whose fields are separated by `|||` or by tabs.
    Joined {
        /// The indices of the source and target fields. With `None`, a line must have two fields.
        columns: Option<[usize; 2]>,
        /// Whether a malformed line becomes an empty pair instead of an error.
        skip_errors: bool,
    },
    /// There are two inputs, one for each side.
    Parallel,
    /// There is one input, whose records alternate between the sides.
    Alternating,
}

/// Reads one input a record at a time.
struct RecordReader {
    input: NamedSource,
    batch: Arc<Batch>,
    /// The index in `batch` of the next record.
    next_index: usize,
    /// The number of records that have been read from `input`.
    line_count: u64,
    splitter: SideSplitter,
}

impl RecordReader {
    fn new(input: NamedSource) -> Self {
        let splitter = SideSplitter::default();
        Self { input, batch: Arc::default(), next_index: 0, line_count: 0, splitter }
    }

    fn next_record(&mut self, chunk_bytes: usize, job: &Job) -> Result<Option<Record<'_>>> {
        while self.next_index == self.batch.records().len() {
            let Some(chunk) = self.input.source.next_chunk(chunk_bytes)? else { return Ok(None) };
            self.batch = chunk.decode(job)?;
            self.next_index = 0;
        }
        self.next_index += 1;
        self.line_count += 1;
        Ok(Some(self.batch.record(self.next_index - 1)))
    }
}

pub struct Bitext {
    readers: VecDeque<RecordReader>,
    layout: BitextLayout,
    job: Job,
}

fn push_record(record: Record, batch: &mut Batch) -> Result<()> {
    match record {
        Record::Tokens { text, tokens } => {
            batch.push_tokens(&tokens.iter().map(|range| &text[range.clone()]).collect::<Vec<_>>())
        }
        _ => batch.push_text(&record.text()),
    }
}

impl Bitext {
    pub fn new(inputs: Vec<NamedSource>, layout: BitextLayout, job: &Job) -> Self {
        let readers = inputs.into_iter().map(RecordReader::new).collect();
        Self { readers, layout, job: job.clone() }
    }

    /// Returns the names of the inputs that hold the sources and the targets.
    pub(super) fn input_names(&self) -> [PathBuf; 2] {
        [0, self.readers.len() - 1].map(|index| self.readers[index].input.name.clone())
    }

    /// Appends the next pair to `batch`. Returns false at the end of the input.
    fn read_pair(&mut self, chunk_bytes: usize, batch: &mut Batch) -> Result<bool> {
        match self.layout {
            BitextLayout::Joined { columns, skip_errors } => {
                self.read_joined_pair(columns, skip_errors, chunk_bytes, batch)
            }
            BitextLayout::Parallel | BitextLayout::Alternating => {
                self.read_two_records(chunk_bytes, batch)
            }
        }
    }

    fn read_joined_pair(
        &mut self,
        columns: Option<[usize; 2]>,
        skip_errors: bool,
        chunk_bytes: usize,
        batch: &mut Batch,
    ) -> Result<bool> {
        while let Some(reader) = self.readers.front_mut() {
            if reader.next_record(chunk_bytes, &self.job)?.is_none() {
                self.readers.pop_front();
                continue;
            }
            let line = reader.batch.record(reader.next_index - 1).text();
            let get_advice = || message!["choose two with ", Parameter::new("columns")];
            let name = &reader.input.name;
            let sides = match reader.splitter.split(&line, columns, &get_advice) {
                Ok(sides) => sides,
                Err(_) if skip_errors => {
                    self.job.record_input_error("bad records skipped", name, reader.line_count);
                    Default::default()
                }
                Err(problem) => {
                    let skip = Parameter::with_value("errors", "skip");
                    let problem = message![problem, "; ", skip, " gives such lines no links"];
                    return Err(Error::at_line(name, reader.line_count, problem));
                }
            };
            sides.iter().try_for_each(|side| batch.push_text(side))?;
            return Ok(true);
        }
        Ok(false)
    }

    /// Reads the source from the first input and the target from the last, which may be the same.
    fn read_two_records(&mut self, chunk_bytes: usize, batch: &mut Batch) -> Result<bool> {
        let mut record_count = 0;
        for index in [0, self.readers.len() - 1] {
            if let Some(record) = self.readers[index].next_record(chunk_bytes, &self.job)? {
                push_record(record, batch)?;
                record_count += 1;
            }
        }
        if record_count != 1 {
            return Ok(record_count == 2);
        }
        let mut lengths = Vec::new();
        for reader in &mut self.readers {
            while reader.next_record(chunk_bytes, &self.job)?.is_some() {}
            lengths.push(format!(
                "{} has {} lines",
                reader.input.name.display(),
                reader.line_count
            ));
        }
        Err(Error::format(format!("{}; the line counts must be equal", lengths.join(" and "))))
    }
}

impl Source for Bitext {
    fn next_chunk(&mut self, chunk_bytes: usize) -> Result<Option<Chunk>> {
        let mut batch = Batch::default();
        while batch.bytes() < chunk_bytes && self.read_pair(chunk_bytes, &mut batch)? {}
        Ok((!batch.is_empty()).then(|| batch.into()))
    }
}
