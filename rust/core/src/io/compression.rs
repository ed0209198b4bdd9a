//! Compression of output files.

use std::io;
use std::path::Path;

/// Compresses the chunks of a text file independently, so that threads can work in parallel. In all
/// four formats, concatenated members decompress to the concatenation of their contents.
#[derive(Clone, Copy)]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    pub fn from_extension(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("gz") => Self::Gzip,
            Some("bz2") => Self::Bzip2,
            Some("xz") => Self::Xz,
            Some("zst") => Self::Zstd,
            _ => Self::None,
        }
    }

    pub fn compress(self, chunk: Vec<u8>) -> Vec<u8> {
        let mut compressed = Vec::new();
        let mut encoder: Box<dyn io::Read> = match self {
            Self::None => return chunk,
            Self::Gzip => return compress_gzip(&chunk),
            Self::Bzip2 => {
                Box::new(bzip2::bufread::BzEncoder::new(&*chunk, bzip2::Compression::best()))
            }
            Self::Xz => Box::new(liblzma::bufread::XzEncoder::new(&*chunk, 1)),
            Self::Zstd => {
                Box::new(zstd::stream::read::Encoder::new(&*chunk, 3).expect("a valid level"))
            }
        };
        encoder.read_to_end(&mut compressed).expect("compressing in memory cannot fail");
        compressed
    }
}

/// libdeflate has no streaming interface. Its level 2 compresses text about as well as zlib's 4.
fn compress_gzip(chunk: &[u8]) -> Vec<u8> {
    let level = libdeflater::CompressionLvl::new(2).expect("a valid level");
    let mut encoder = libdeflater::Compressor::new(level);
    let mut compressed = vec![0; encoder.gzip_compress_bound(chunk.len())];
    let size =
        encoder.gzip_compress(chunk, &mut compressed).expect("the buffer fits the worst case");
    compressed.truncate(size);
    compressed
}
