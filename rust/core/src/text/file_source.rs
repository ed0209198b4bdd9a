//! One corpus file as a source of records.

use std::path::PathBuf;
use std::sync::Arc;

use super::{
    Chunk, FileFormat, FileOptions, FileOrigin, LineBlocks, Source, TableReader, open_stream,
};
use crate::{Job, Result};

pub struct FileSource {
    origin: Arc<FileOrigin>,
    reader: FormatReader,
    job: Job,
}

enum FormatReader {
    /// Plain lines and JSONL, which the worker threads parse.
    Lines(LineBlocks),
    /// CSV and TSV, which are parsed on the calling thread because a row can span lines.
    Table(Box<TableReader>),
    /// The file ended at a tolerated read error.
    Ended,
}

impl FileSource {
    pub fn open(path: PathBuf, options: FileOptions, job: &Job) -> Result<Self> {
        let stream = open_stream(&path, options.encoding.as_deref(), job)?;
        let origin = Arc::new(FileOrigin { path, options });
        let reader = match origin.options.format {
            FileFormat::Lines | FileFormat::Jsonl => FormatReader::Lines(LineBlocks::new(stream)),
            FileFormat::Csv | FileFormat::Tsv => {
                FormatReader::Table(Box::new(TableReader::open(stream, &origin)?))
            }
        };
        Ok(Self { origin, reader, job: job.clone() })
    }
}

impl Source for FileSource {
    fn next_chunk(&mut self, target_bytes: usize) -> Result<Option<Chunk>> {
        let origin = &self.origin;
        match &mut self.reader {
            FormatReader::Lines(blocks) => match blocks.next_block(target_bytes, &origin.path) {
                Ok(block) => Ok(block.map(|(first_line, bytes)| Chunk::Lines {
                    origin: origin.clone(),
                    first_line,
                    bytes,
                })),
                Err(error) => {
                    origin.handle_read_error(error, blocks.line, &self.job)?;
                    self.reader = FormatReader::Ended;
                    Ok(None)
                }
            },
            FormatReader::Table(table) => {
                Ok(table.next_batch(target_bytes, origin, &self.job)?.map(Chunk::from))
            }
            FormatReader::Ended => Ok(None),
        }
    }
}
