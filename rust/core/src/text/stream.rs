//! Opens a file as a stream of UTF-8 bytes, with decompression and transcoding.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::{Error, Job, Result};

pub type Stream = Box<dyn Read + Send>;
const BUFFER_BYTES: usize = 64 << 10;

/// Opens a file, or standard input if `path` is `-`, and decompresses and transcodes it. A byte
/// sequence that is invalid in `encoding` becomes invalid UTF-8, so that the caller can report it
/// with its line number.
pub fn open_stream(path: &Path, encoding: Option<&str>, job: &Job) -> Result<Stream> {
    let encoding = encoding.map_or(Ok(UTF_8), find_encoding)?;
    let open = || -> io::Result<Stream> {
        let (input, byte_count): (Stream, _) = if path == Path::new("-") {
            (Box::new(io::stdin()), 0)
        } else {
            (Box::new(File::open(path)?), path.metadata()?.len())
        };
        let name = path.file_name().unwrap_or_default().display();
        job.start_stage(format!("reading {name}"), byte_count as usize, "B");
        transcode(decompress(Box::new(ProgressReader { input, job: job.clone() }))?, encoding)
    };
    open().map_err(|error| match describe_read_error(error, path) {
        Ok(problem) => Error::at_line(path, 1, problem),
        Err(error) => error,
    })
}

/// Returns a description of `error` if corrupt data caused it. Any other cause, such as a failed
/// system call or a cancellation, is returned as `Err`.
pub fn describe_read_error(error: io::Error, path: &Path) -> Result<String> {
    match Error::io(path)(error) {
        Error::Io { source, .. } if source.raw_os_error().is_none() => {
            Ok(format!("the compressed file is truncated or corrupt ({source})"))
        }
        error => Err(error),
    }
}

fn find_encoding(name: &str) -> Result<&'static Encoding> {
    // Some of Python's codec names have more punctuation than the WHATWG labels.
    let dashed =
        name.to_ascii_lowercase().replace('_', "-").replace("-sig", "").replace("16-", "16");
    let labels = [name, &dashed, &dashed.replace('-', ""), &dashed.replace("cp932", "sjis")];
    let encoding =
        labels.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    encoding.ok_or_else(|| {
        Error::invalid(format!(
            "unknown encoding {name:?}; use a name such as utf-16, latin1, gbk or shift_jis"
        ))
    })
}

/// Reports progress to the job, and lets Ctrl-C interrupt a read that is blocked on a pipe.
struct ProgressReader {
    input: Stream,
    job: Job,
}

impl Read for ProgressReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.job.check_cancelled().map_err(io::Error::other)?;
            match self.input.read(buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    self.job.poll().map_err(io::Error::other)?;
                }
                result => return result.inspect(|&byte_count| self.job.advance(byte_count)),
            }
        }
    }
}

/// Reads up to `max_bytes`. A failure after the first byte is deferred to the stream's next read.
pub(super) fn read_head(stream: &mut Stream, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    match stream.take(max_bytes as u64).read_to_end(&mut head) {
        Err(error) if head.is_empty() => return Err(error),
        Err(error) => *stream = Box::new(DeferredError(Some(error))),
        Ok(_) => {}
    }
    Ok(head)
}

/// A stream that returns its error once and then ends.
pub(super) struct DeferredError(pub Option<io::Error>);

impl Read for DeferredError {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// Wraps `stream` in the decoder that its magic number selects, if any.
fn decompress(mut stream: Stream) -> io::Result<Stream> {
    let magic = read_head(&mut stream, 6)?;
    let input = Cursor::new(magic.clone()).chain(stream);
    let add_buffer = |input| BufReader::with_capacity(BUFFER_BYTES, input);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(add_buffer(input))),
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41] | [b'B', b'Z', b'h', _, 0x17, 0x72] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(add_buffer(input)))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0] => {
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(add_buffer(input)))
        }
        // A zstd frame, or a skippable frame before one.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(add_buffer(input))?;
            decoder.window_log_max(31)?; // Large dumps are compressed with `--long=31`.
            Box::new(decoder)
        }
        _ => Box::new(input),
    })
}

/// Converts `stream` to UTF-8. A byte-order mark overrides `declared_encoding`, and is removed.
fn transcode(mut stream: Stream, declared_encoding: &'static Encoding) -> io::Result<Stream> {
    let head = read_head(&mut stream, 3)?;
    let (encoding, bom_length) = Encoding::for_bom(&head).unwrap_or((declared_encoding, 0));
    let body = Box::new(Cursor::new(head[bom_length..].to_vec()).chain(stream));
    if encoding == UTF_8 {
        return Ok(body);
    }
    Ok(Box::new(TranscodingReader {
        input: BufReader::with_capacity(BUFFER_BYTES, body),
        decoder: Some(encoding.new_decoder_without_bom_handling()),
        decoded: Cursor::default(),
    }))
}

struct TranscodingReader {
    input: BufReader<Stream>,
    /// `None` once the input has ended.
    decoder: Option<Decoder>,
    /// The UTF-8 that has not been returned yet.
    decoded: Cursor<Vec<u8>>,
}

impl Read for TranscodingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let (Some(decoder), []) = (&mut self.decoder, self.decoded.fill_buf()?) {
            let input = self.input.fill_buf()?;
            let is_last = input.is_empty();
            let mut output = vec![0; 4096];
            let (result, read_count, written_count) =
                decoder.decode_to_utf8_without_replacement(input, &mut output, is_last);
            self.input.consume(read_count);
            output.truncate(written_count);
            match result {
                // The byte 0xff never occurs in valid UTF-8.
                DecoderResult::Malformed(..) => output.push(0xff),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                _ => {}
            }
            self.decoded = Cursor::new(output);
        }
        self.decoded.read(buffer)
    }
}
