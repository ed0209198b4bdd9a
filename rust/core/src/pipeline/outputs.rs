//! The files that one pass over a shard writes.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::io::{Compression, OutputStream, write_atomically};

const OUTPUT_COUNT: usize = 5;

/// One value for each output file.
#[derive(Default)]
pub struct PerOutput<T> {
    pub kept: T,
    /// The rejected records, with their reasons.
    pub rejected: T,
    /// For plain lines, the new fields of the kept records.
    pub scores: T,
    /// For two parallel files, the kept lines of the second.
    pub kept_targets: T,
    /// The rows of all records, as native-endian `f64`.
    pub rows: T,
}

/// An output whose path is `None` is discarded.
pub type OutputPaths = PerOutput<Option<PathBuf>>;
/// The bytes that one block appends to each output.
pub(super) type OutputBuffers = PerOutput<Vec<u8>>;

impl<T> PerOutput<T> {
    fn each_ref(&self) -> [&T; OUTPUT_COUNT] {
        [&self.kept, &self.rejected, &self.scores, &self.kept_targets, &self.rows]
    }

    fn each_mut(&mut self) -> [&mut T; OUTPUT_COUNT] {
        [
            &mut self.kept,
            &mut self.rejected,
            &mut self.scores,
            &mut self.kept_targets,
            &mut self.rows,
        ]
    }
}

type WriteBuffers<'a> = &'a mut dyn FnMut(&OutputBuffers) -> Result<()>;

impl OutputPaths {
    /// Compresses each of `buffers` as an independent member, in the format that its path implies.
    pub(super) fn compress(&self, buffers: &mut OutputBuffers) {
        for (path, buffer) in self.each_ref().into_iter().zip(buffers.each_mut()) {
            if let Some(path) = path
                && !buffer.is_empty()
            {
                *buffer = Compression::from_extension(path).compress(std::mem::take(buffer));
            }
        }
    }

    /// Creates the files atomically. `body` receives a function that appends compressed buffers.
    pub(super) fn write_files(
        &self,
        body: &mut dyn FnMut(WriteBuffers) -> Result<()>,
    ) -> Result<()> {
        let paths = self.each_ref().map(Option::as_deref);
        open_streams(&paths, Vec::new(), &mut |streams| {
            body(&mut |buffers| {
                streams.iter_mut().zip(buffers.each_ref()).try_for_each(|(stream, buffer)| {
                    stream.as_mut().map_or(Ok(()), |stream| stream.write(buffer))
                })
            })?;
            // A final empty member makes a compressed file valid even if it has no records.
            for (stream, path) in streams.iter_mut().zip(paths) {
                if let (Some(stream), Some(path)) = (stream, path) {
                    stream.write(&Compression::from_extension(path).compress(Vec::new()))?;
                }
            }
            Ok(())
        })
    }
}

type StreamsCallback<'a> = &'a mut dyn FnMut(&mut [Option<OutputStream>]) -> Result<()>;

/// Calls `callback` with `streams`, followed by a stream for each of `paths`. It recurses because
/// a stream lives only within its call of [`write_atomically`].
fn open_streams(
    paths: &[Option<&Path>],
    mut streams: Vec<Option<OutputStream>>,
    callback: StreamsCallback,
) -> Result<()> {
    match paths {
        [] => callback(&mut streams),
        [None, remaining_paths @ ..] => {
            streams.push(None);
            open_streams(remaining_paths, streams, callback)
        }
        [Some(path), remaining_paths @ ..] => write_atomically(path, |stream| {
            let earlier =
                streams.iter_mut().map(|stream| stream.as_mut().map(OutputStream::reborrow));
            let streams = earlier.chain([Some(stream.reborrow())]).collect();
            open_streams(remaining_paths, streams, callback)
        }),
    }
}
