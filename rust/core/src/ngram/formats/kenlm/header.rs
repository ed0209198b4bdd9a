//! The header of a file: a magic string, sanity values, the parameters and the n-gram counts.

use super::encoding::{read_section, read_u32, read_u64};
use crate::collections::Array;
use crate::io::ByteReader;
use crate::ngram::trie::MAX_ORDER;
use crate::{Error, Result};

const MAGIC: &[u8] = b"mmap lm http://kheafield.com/code format version 5\n";
const PADDED_MAGIC_BYTES: usize = 56;
/// The values that reveal the byte order and the word size of the writer, as 32-bit words: 0.0,
/// 1.0, -0.5, 1, the maximum id, 0, and a 64-bit 1.
const SANITY_VALUES: [u32; 8] = [0, 0x3f80_0000, 0xbf00_0000, 1, u32::MAX, 0, 1, 0];
/// The default number of hash table buckets for each entry.
const DEFAULT_PROBING_MULTIPLIER: f32 = 1.5;

/// The layout of a file. The discriminants are part of the format.
#[derive(Clone, Copy, PartialEq)]
pub enum LayoutKind {
    Probing = 0,
    /// Each entry also has a rest cost, which is not used here.
    RestProbing = 1,
    Trie = 2,
    QuantizedTrie = 3,
    ArrayTrie = 4,
    QuantizedArrayTrie = 5,
}

impl LayoutKind {
    const ALL: [Self; 6] = [
        Self::Probing,
        Self::RestProbing,
        Self::Trie,
        Self::QuantizedTrie,
        Self::ArrayTrie,
        Self::QuantizedArrayTrie,
    ];

    /// Returns the name that a fastnlp model file stores as its `layout` option.
    pub fn name(self) -> &'static str {
        match self {
            Self::Probing => "probing",
            Self::RestProbing => "probing with rest costs",
            Self::Trie => "trie",
            Self::QuantizedTrie => "quantised trie",
            Self::ArrayTrie => "array trie",
            Self::QuantizedArrayTrie => "quantised array trie",
        }
    }

    pub fn is_trie(self) -> bool {
        !matches!(self, Self::Probing | Self::RestProbing)
    }

    pub fn is_quantized(self) -> bool {
        matches!(self, Self::QuantizedTrie | Self::QuantizedArrayTrie)
    }

    pub fn has_compressed_pointers(self) -> bool {
        matches!(self, Self::ArrayTrie | Self::QuantizedArrayTrie)
    }
}

pub struct KenlmHeader {
    pub kind: LayoutKind,
    /// The number of hash table buckets for each entry.
    pub probing_multiplier: f32,
    /// Whether the file ends with the text of its words.
    pub has_word_list: bool,
    /// The number of n-grams of each order.
    pub counts: Vec<u64>,
}

impl KenlmHeader {
    pub fn new(kind: LayoutKind, counts: Vec<u64>) -> Self {
        Self { kind, probing_multiplier: DEFAULT_PROBING_MULTIPLIER, has_word_list: true, counts }
    }

    /// Parses the header of the file `bytes`, and returns it with a reader of what follows.
    pub fn read(bytes: &Array<u8>) -> Result<(Self, ByteReader<'_>)> {
        if !bytes.starts_with(MAGIC) {
            return Err(Error::format(
                "not a complete KenLM binary of format version 5; build it again",
            ));
        }
        let mut reader = ByteReader::new(bytes, PADDED_MAGIC_BYTES);
        if *read_section(&mut reader, 32)? != *bytemuck::cast_slice::<_, u8>(&SANITY_VALUES) {
            return Err(Error::format(
                "a KenLM binary from a 32-bit or big-endian machine; build it again",
            ));
        }
        let invalid_header = || Error::corrupt_model("it is truncated, or its header is invalid");
        let parameters = read_section(&mut reader, 20)?;
        let order = usize::from(parameters[0]);
        let count_bytes = read_section(&mut reader, 8 * order + 4)?;
        let counts: Vec<_> = (0..order).map(|depth| read_u64(&count_bytes, 8 * depth)).collect();
        let probing_multiplier = f32::from_bits(read_u32(&parameters, 4));
        let kind =
            *LayoutKind::ALL.get(read_u32(&parameters, 8) as usize).ok_or_else(invalid_header)?;
        let has_word_list = parameters[12] != 0;
        let layout_version = read_u32(&parameters, 16);
        let is_valid = (2..=MAX_ORDER).contains(&order)
            && layout_version == u32::from(kind.is_trie())
            && (kind.is_trie() || (1.0..1e4).contains(&probing_multiplier))
            && counts[0] < u32::MAX.into()
            && counts.iter().all(|&count| count <= 8 * bytes.len() as u64);
        if !is_valid {
            return Err(invalid_header());
        }
        Ok((Self { kind, probing_multiplier, has_word_list, counts }, reader))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.resize(PADDED_MAGIC_BYTES, 0);
        let layout_version = self.kind.is_trie().into();
        let parameters = [
            self.counts.len() as u32,
            self.probing_multiplier.to_bits(),
            self.kind as u32,
            self.has_word_list.into(),
            layout_version,
        ];
        bytes.extend(SANITY_VALUES.iter().chain(&parameters).flat_map(|value| value.to_le_bytes()));
        bytes.extend(self.counts.iter().flat_map(|count| count.to_le_bytes()).chain([0; 4]));
        bytes
    }
}
