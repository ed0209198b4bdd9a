//! Iteration over a list of files in batches of complete sentences, in constant memory.

use std::collections::VecDeque;
use std::sync::Arc;

use super::detection::{FileDialect, SAMPLE_LINE_COUNT};
use super::options::FileOptions;
use super::parser::LineParser;
use crate::tag::sentences::SentenceBatch;
use crate::text::{Batch, NamedSource};
use crate::{Job, Result};

/// The number of bytes per read during format detection, and after it.
const SAMPLE_CHUNK_BYTES: usize = 8 << 10;
const CHUNK_BYTES: usize = 128 << 10;

/// Reads one file.
struct FileReader {
    file: NamedSource,
    /// The decoded chunks that have not been parsed completely.
    pending_chunks: VecDeque<Arc<Batch>>,
    /// The index of the next record in the first of `pending_chunks`.
    record_index: usize,
    parser: LineParser,
}

impl FileReader {
    fn open(mut file: NamedSource, options: &FileOptions, job: &Job) -> Result<Self> {
        let mut pending_chunks = VecDeque::new();
        let mut sample = Vec::new();
        while sample.len() < SAMPLE_LINE_COUNT
            && let Some(chunk) = file.source.next_chunk(SAMPLE_CHUNK_BYTES)?
        {
            let chunk = chunk.decode(job)?;
            let records = chunk.records().take(SAMPLE_LINE_COUNT - sample.len());
            sample.extend(records.map(|record| record.text().into_owned()));
            pending_chunks.push_back(chunk);
        }
        let parser = LineParser::new(file.name.clone(), FileDialect::detect(&sample, options));
        Ok(Self { file, pending_chunks, record_index: 0, parser })
    }

    /// Reads until `batch` is full and returns `true`, or returns `false` at the end of the file.
    fn fill_batch(
        &mut self,
        batch: &mut SentenceBatch,
        options: &FileOptions,
        job: &Job,
    ) -> Result<bool> {
        loop {
            let Some(chunk) = self.pending_chunks.front() else {
                if let Some(chunk) = self.file.source.next_chunk(CHUNK_BYTES)? {
                    self.pending_chunks.push_back(chunk.decode(job)?);
                    continue;
                }
                self.parser.finish(batch, options)?;
                return Ok(false);
            };
            let mut fields = Vec::new();
            while self.record_index < chunk.records().len() {
                if batch.is_full() && !batch.has_open_sentence() {
                    return Ok(true);
                }
                let record = chunk.record(self.record_index);
                self.record_index += 1;
                self.parser.parse_record(&record, &mut fields, batch, options)?;
            }
            self.pending_chunks.pop_front();
            self.record_index = 0;
        }
    }
}

/// An iterator over the sentences of several files. A batch can span files.
pub struct SentenceFiles {
    files: std::vec::IntoIter<NamedSource>,
    reader: Option<FileReader>,
    options: FileOptions,
    job: Job,
}

impl SentenceFiles {
    pub fn new(files: Vec<NamedSource>, options: FileOptions, job: &Job) -> Self {
        Self { files: files.into_iter(), reader: None, options, job: job.clone() }
    }

    fn read_batch(&mut self) -> Result<Option<SentenceBatch>> {
        let mut batch = SentenceBatch::with_capacity(None);
        loop {
            if let Some(reader) = &mut self.reader
                && reader.fill_batch(&mut batch, &self.options, &self.job)?
            {
                return Ok(Some(batch));
            }
            self.reader = self
                .files
                .next()
                .map(|file| FileReader::open(file, &self.options, &self.job))
                .transpose()?;
            if self.reader.is_none() {
                return Ok((!batch.is_empty()).then_some(batch));
            }
        }
    }
}

impl Iterator for SentenceFiles {
    type Item = Result<SentenceBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_batch().transpose()
    }
}
