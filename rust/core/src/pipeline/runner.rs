//! Streams one shard through a filter.
//!
//! The calling thread reads blocks and writes results in order. Workers parse, score, format and
//! compress the blocks. Memory does not depend on the size of the shard.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::bitext::{BitextFormat, BitextReader};
use super::filter::{Filter, KEPT};
use super::format::{BlockReader, ParsedRecord, ShardFormat, ShardOptions, close_json_object};
use super::lines::{LineFormat, LineReader};
use super::outputs::{OutputBuffers, OutputPaths};
use super::table::open_table;
use crate::runtime::for_each_ordered;
use crate::text::FileFormat;
use crate::{Error, Job, Message, Result};

/// Each block is compressed independently, so smaller blocks would compress less well.
const BLOCK_BYTES: usize = 512 << 10;

/// One pass over one shard.
struct ShardPass<'a> {
    filter: &'a Filter,
    path: &'a Path,
    stored_rows: Option<&'a [f64]>,
    output_paths: &'a OutputPaths,
    /// The names of the fields that the steps add.
    field_names: Vec<String>,
    job: &'a Job,
}

struct BlockResult {
    buffers: OutputBuffers,
    /// Describes the block's first malformed record.
    first_problem: Option<Message>,
}

impl Filter {
    /// Filters the shard at `path` into `output_paths`.
    ///
    /// `target_path` is a parallel file with the translation of each line. If `stored_rows` is set,
    /// its verdicts are applied and no step runs. Returns a description of the first malformed
    /// record, if there is one.
    pub fn run_shard(
        &self,
        path: &Path,
        target_path: Option<&Path>,
        options: &ShardOptions,
        stored_rows: Option<&[f64]>,
        output_paths: &OutputPaths,
        job: &Job,
    ) -> Result<Option<Message>> {
        let field_names = self.list_field_names();
        let pass = ShardPass { filter: self, path, stored_rows, output_paths, field_names, job };
        let new_names = &pass.field_names;
        if matches!(options.format, FileFormat::Csv | FileFormat::Tsv) {
            let (reader, format) = open_table(path, options, new_names, job)?;
            return pass.run(reader, &format);
        }
        let sources = LineReader::open(path, options.encoding.as_deref(), job)?;
        if let Some(target_path) = target_path {
            let targets = LineReader::open(target_path, options.target_encoding.as_deref(), job)?;
            return pass.run(BitextReader { sources, targets }, &BitextFormat { options });
        }
        pass.run(sources, &LineFormat { options, new_names })
    }
}

impl ShardPass<'_> {
    fn run<F: ShardFormat>(
        &self,
        mut reader: impl BlockReader<Block = F::Block>,
        format: &F,
    ) -> Result<Option<Message>> {
        let mut remaining_rows = self.stored_rows;
        let make_changed_error =
            || Error::invalid(format!("{} changed during the run", self.path.display()));
        // Returns the next block, with its stored rows if there are any.
        let mut read_task = || {
            let Some(block) = reader.read_block(BLOCK_BYTES)? else {
                let has_extra_rows = remaining_rows.is_some_and(|rows| !rows.is_empty());
                return if has_extra_rows { Err(make_changed_error()) } else { Ok(None) };
            };
            let block_rows = remaining_rows.as_mut().map(|rows| {
                let length = self.filter.row_length() * format.count_records(&block);
                rows.split_off(..length).ok_or_else(make_changed_error)
            });
            Ok(Some((block, block_rows.transpose()?)))
        };
        let mut first_problem = None;
        self.output_paths.write_files(&mut |write_buffers| {
            let mut header = OutputBuffers { kept: format.format_header(), ..Default::default() };
            self.output_paths.compress(&mut header);
            write_buffers(&header)?;
            for_each_ordered(
                self.job,
                std::iter::from_fn(|| read_task().transpose()),
                |(block, stored_rows)| self.process_block(format, &block, stored_rows),
                |result| {
                    first_problem = first_problem.take().or(result.first_problem);
                    write_buffers(&result.buffers)
                },
            )
        })?;
        Ok(first_problem)
    }

    fn process_block<F: ShardFormat>(
        &self,
        format: &F,
        block: &F::Block,
        stored_rows: Option<&[f64]>,
    ) -> Result<BlockResult> {
        let mut records = format.parse_block(block)?;
        let texts: Vec<_> = records
            .iter_mut()
            .map(|record| record.texts.as_mut().map_or_default(std::mem::take))
            .collect();
        let rows = match stored_rows {
            Some(rows) => Cow::Borrowed(rows),
            None => Cow::Owned(self.filter.score_records(&texts, self.job)?),
        };
        let mut buffers = OutputBuffers::default();
        if self.output_paths.kept.is_some() {
            for (record, row) in records.iter().zip(rows.chunks(self.filter.row_length())) {
                self.write_record(format, record, row, &mut buffers);
            }
        }
        buffers.rows = bytemuck::cast_slice(&rows).to_vec();
        self.output_paths.compress(&mut buffers);
        let first_problem = records.into_iter().find_map(|record| {
            Some(Error::at_line(self.path, record.line_number, record.texts.err()?).into())
        });
        Ok(BlockResult { buffers, first_problem })
    }

    fn write_record<F: ShardFormat>(
        &self,
        format: &F,
        ParsedRecord { line_number, record, texts }: &ParsedRecord<F::Record<'_>>,
        row: &[f64],
        buffers: &mut OutputBuffers,
    ) {
        let names = self.field_names.iter().map(String::as_str);
        let fields: Vec<_> = names.zip(self.filter.list_field_values(row)).collect();
        let verdict = row[0];
        let rejected = &mut buffers.rejected;
        if let Err(problem) = texts {
            let problem = json!(problem.to_string());
            let raw = json!(format.format_raw(record));
            let _ = write!(rejected, r#"{{"line": {line_number}, "reason": "malformed", "#);
            let _ = writeln!(rejected, r#""problem": {problem}, "raw": {raw}}}"#);
        } else if verdict == KEPT {
            format.write_kept(record, &fields, buffers);
        } else {
            let reason = json!(self.filter.get_rejecting_step(verdict));
            let _ = write!(rejected, r#"{{"line": {line_number}, "reason": {reason}, "record": "#);
            format.open_json_object(record, rejected);
            close_json_object(&fields, rejected);
            rejected.extend_from_slice(b"}\n");
        }
    }
}
