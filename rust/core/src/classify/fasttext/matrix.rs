//! A weight matrix in fastText's file format: unaligned `f32` rows, or product-quantized codes.
//!
//! A quantized row is split into subvectors, and stores one byte for each: the index of a centroid.
//! The norms of the rows may be quantized separately.

use crate::collections::Array;
use crate::io::ByteReader;
use crate::runtime::prefetch_slice;

const CENTROID_COUNT: usize = 256;
/// A quantized matrix with at most this many elements is decoded when it is loaded.
const MAX_DECODED_ELEMENTS: usize = 8 << 20;

/// Reads a non-negative `i32`.
pub fn read_size32(reader: &mut ByteReader) -> Option<usize> {
    reader.read::<i32>()?.try_into().ok()
}

/// Reads a non-negative `i64`.
pub fn read_size64(reader: &mut ByteReader) -> Option<usize> {
    reader.read::<i64>()?.try_into().ok()
}

pub fn read_flag(reader: &mut ByteReader) -> Option<bool> {
    Some(reader.read::<u8>()? != 0)
}

#[inline(always)]
fn decode_floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

/// Adds the floats in `bytes` to `sums`. It works in explicit blocks of 16, because rows are too
/// short to reach the loop that the compiler would vectorize.
#[inline(always)]
pub fn add_floats(sums: &mut [f32], bytes: &[u8]) {
    let (sum_blocks, sum_tail) = sums.as_chunks_mut::<16>();
    let (byte_blocks, byte_tail) = bytes.as_chunks::<64>();
    for (sums, bytes) in sum_blocks.iter_mut().zip(byte_blocks) {
        let values: [f32; 16] = bytemuck::cast(*bytes);
        *sums = std::array::from_fn(|lane| sums[lane] + values[lane]);
    }
    sum_tail.iter_mut().zip(decode_floats(byte_tail)).for_each(|(sum, value)| *sum += value);
}

struct Codebook {
    /// The length of each subvector. The last may be shorter.
    subvector_length: usize,
    /// The centroids of each subvector in turn.
    centroids: Vec<f32>,
}

impl Codebook {
    fn read(reader: &mut ByteReader, dim: usize) -> Option<Self> {
        let stored_dim = read_size32(reader)?;
        let subvector_count = read_size32(reader)?;
        let subvector_length = read_size32(reader)?;
        let last_length = read_size32(reader)?;
        let centroids = decode_floats(reader.read_slice(4 * dim * CENTROID_COUNT)?).collect();
        let is_consistent = stored_dim == dim
            && subvector_length > 0
            && subvector_count == dim.div_ceil(subvector_length)
            && last_length == dim - (subvector_count - 1) * subvector_length;
        is_consistent.then_some(Self { subvector_length, centroids })
    }
}

struct QuantizedNorms {
    /// For each row, an index in `values`.
    codes: Array<u8>,
    values: Vec<f32>,
}

struct ProductQuantizer {
    codebook: Codebook,
    norms: Option<QuantizedNorms>,
}

pub struct WeightMatrix {
    pub row_count: usize,
    pub dim: usize,
    /// Row-major floats, or codes if there is a `quantizer`.
    pub bytes: Array<u8>,
    quantizer: Option<ProductQuantizer>,
}

impl WeightMatrix {
    /// Returns `None` if the matrix is truncated or inconsistent, or does not have `dim` columns.
    pub fn read(reader: &mut ByteReader, is_quantized: bool, dim: usize) -> Option<Self> {
        let has_norms = is_quantized && read_flag(reader)?;
        let row_count = read_size64(reader)?;
        if read_size64(reader)? != dim {
            return None;
        }
        if !is_quantized {
            let bytes = reader.read_array(row_count.checked_mul(4 * dim)?)?;
            return Some(Self { row_count, dim, bytes, quantizer: None });
        }
        let code_count = read_size32(reader)?;
        let bytes = reader.read_array(code_count)?;
        let codebook = Codebook::read(reader, dim)?;
        let norms = if has_norms {
            let codes = reader.read_array(row_count)?;
            Some(QuantizedNorms { codes, values: Codebook::read(reader, 1)?.centroids })
        } else {
            None
        };
        let expected_code_count = row_count.checked_mul(dim.div_ceil(codebook.subvector_length))?;
        let quantizer = Some(ProductQuantizer { codebook, norms });
        (code_count == expected_code_count).then_some(Self { row_count, dim, bytes, quantizer })
    }

    /// Returns the bytes that precede the floats of a matrix that is not quantized.
    pub fn encode_header(row_count: usize, dim: usize) -> Vec<u8> {
        [&[0][..], &(row_count as u64).to_le_bytes(), &(dim as u64).to_le_bytes()].concat()
    }

    pub fn is_quantized(&self) -> bool {
        self.quantizer.is_some()
    }

    pub fn to_floats(&self) -> Vec<f32> {
        let mut floats = vec![0.0; self.row_count * self.dim];
        (0..).zip(floats.chunks_mut(self.dim)).for_each(|(row, sums)| self.add_rows(&[row], sums));
        floats
    }

    /// Converts a small quantized matrix to floats, which are faster to add.
    pub fn dequantize_if_small(self) -> Self {
        if !self.is_quantized() || self.row_count * self.dim > MAX_DECODED_ELEMENTS {
            return self;
        }
        Self { bytes: Array::from(self.to_floats()).bytes(), quantizer: None, ..self }
    }

    #[inline(always)]
    pub fn row_bytes(&self, row: u32) -> &[u8] {
        let length = self.quantizer.as_ref().map_or(4 * self.dim, |quantizer| {
            self.dim.div_ceil(quantizer.codebook.subvector_length)
        });
        &self.bytes[row as usize * length..][..length]
    }

    #[inline(always)]
    pub fn prefetch_row(&self, row: u32) {
        let bytes = self.row_bytes(row);
        prefetch_slice(bytes);
        prefetch_slice(&bytes[bytes.len() - 1..]);
    }

    #[inline(always)]
    pub fn add_row(&self, row: u32, sums: &mut [f32]) {
        let Some(ProductQuantizer { codebook, norms }) = &self.quantizer else {
            return add_floats(sums, self.row_bytes(row));
        };
        let norm = norms
            .as_ref()
            .map_or(1.0, |norms| norms.values[usize::from(norms.codes[row as usize])]);
        let length = codebook.subvector_length;
        let centroid_tables = codebook.centroids.chunks(CENTROID_COUNT * length);
        for ((sums, &code), centroids) in
            sums.chunks_mut(length).zip(self.row_bytes(row)).zip(centroid_tables)
        {
            let centroid = &centroids[usize::from(code) * sums.len()..];
            sums.iter_mut().zip(centroid).for_each(|(sum, value)| *sum += norm * value);
        }
    }

    #[inline(always)]
    pub fn add_rows(&self, rows: &[u32], sums: &mut [f32]) {
        const PREFETCH_DISTANCE: usize = 12;
        for index in 0..rows.len() + PREFETCH_DISTANCE {
            if let Some(&upcoming_row) = rows.get(index) {
                self.prefetch_row(upcoming_row);
            }
            if let Some(&row) =
                index.checked_sub(PREFETCH_DISTANCE).and_then(|index| rows.get(index))
            {
                self.add_row(row, sums);
            }
        }
    }
}
