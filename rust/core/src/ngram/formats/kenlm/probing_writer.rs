//! Writes the [probing layout](super::probing).

use super::encoding::{SIGN_BIT, encode_word_list, hash_word, read_u64};
use super::header::{KenlmHeader, LayoutKind};
use super::linked_ngrams::{LinkedBlock, for_each_linked_block};
use super::probing::{LONG_STRIDE, SHORT_STRIDE, compute_bucket_count, extend_hash};
use crate::ngram::trie::Trie;
use crate::runtime::prefetch_for_write;
use crate::{Job, Result};

const PREFETCH_DISTANCE: usize = 12;
/// The bytes of a unigram's probability and back-off weight.
const UNIGRAM_BYTES: usize = 8;

struct HashEntry {
    hash: u64,
    /// A word id, or the bits of a probability and of a back-off weight.
    values: u64,
}

fn insert_entries(table: &mut [u8], stride: usize, entries: &[HashEntry]) {
    let bucket_count = table.len() / stride;
    for (index, &HashEntry { hash, values }) in entries.iter().enumerate() {
        if let Some(upcoming) = entries.get(index + PREFETCH_DISTANCE) {
            prefetch_for_write(table, upcoming.hash as usize % bucket_count * stride);
        }
        let mut offset = hash as usize % bucket_count * stride;
        while read_u64(table, offset) != 0 {
            offset = if offset + stride == table.len() { 0 } else { offset + stride };
        }
        table[offset..offset + stride]
            .copy_from_slice(&bytemuck::cast_slice(&[hash, values])[..stride]);
    }
}

/// Returns the entries of `block`, which is at `depth`. `is_suffix` is indexed by slot.
fn make_entries(block: &LinkedBlock, depth: usize, is_suffix: &[bool]) -> Vec<HashEntry> {
    let entries = block.words().zip(&block.ngrams).map(|(words, ngram)| {
        let earlier_words = words[..depth].iter().rev();
        let hash = earlier_words.fold(words[depth].into(), |hash, &word| extend_hash(hash, word));
        let sign = if is_suffix.get(ngram.slot as usize) == Some(&true) { 0 } else { SIGN_BIT };
        let probability_bits = ngram.log10_probability.to_bits() & !SIGN_BIT | sign;
        let values = u64::from(probability_bits) | u64::from(ngram.log10_backoff.to_bits()) << 32;
        HashEntry { hash, values }
    });
    entries.collect()
}

/// Returns the file for `trie`, which must have the suffix of every n-gram. Words keep their ids.
pub fn write_probing(trie: &Trie, job: &Job) -> Result<Vec<u8>> {
    let header = KenlmHeader::new(LayoutKind::Probing, trie.sizes());
    let order = trie.order();
    let word_count = trie.vocabulary.word_count();
    let mut bytes = header.to_bytes();
    bytes.extend([0, word_count as u32].iter().flat_map(|value| value.to_le_bytes()));
    // The hash table at depth 0 is that of the words.
    let get_stride =
        |depth: usize| if depth == 0 || depth + 1 == order { SHORT_STRIDE } else { LONG_STRIDE };
    let get_table_bytes = |depth: usize| {
        compute_bucket_count(header.counts[depth], header.probing_multiplier) * get_stride(depth)
    };
    let unigram_bytes = UNIGRAM_BYTES * (word_count + 1);
    let tables_start = bytes.len();
    let mut table_end =
        tables_start + (0..order).map(get_table_bytes).sum::<usize>() + unigram_bytes;
    job.check_memory_budget(table_end, "the hash tables")?;
    let word_list = encode_word_list(trie.vocabulary.words())?;
    bytes.reserve_exact(table_end + word_list.len() - tables_start);
    bytes.resize(table_end, 0);
    bytes.extend(word_list);
    let words = trie.vocabulary.words().zip(0..).skip(1);
    let word_entries: Vec<_> =
        words.map(|(word, id)| HashEntry { hash: hash_word(word), values: id }).collect();
    insert_entries(&mut bytes[tables_start..][..get_table_bytes(0)], SHORT_STRIDE, &word_entries);

    job.start_stage("building", trie.ngram_count(), "n-grams");
    // The highest order is written first, so that it is known which n-grams are suffixes.
    let mut is_suffix = Vec::new();
    for depth in (0..order).rev() {
        let table_bytes = if depth == 0 { unigram_bytes } else { get_table_bytes(depth) };
        let table = &mut bytes[table_end - table_bytes..table_end];
        let mut is_lower_suffix = vec![false; trie.levels[depth.saturating_sub(1)].slot_count()];
        let hash_block =
            |block: LinkedBlock| Ok((make_entries(&block, depth, &is_suffix), block.ngrams));
        for_each_linked_block(trie, depth, job, hash_block, |(entries, ngrams)| {
            if depth == 0 {
                for HashEntry { hash: word, values } in entries {
                    table[UNIGRAM_BYTES * word as usize..][..UNIGRAM_BYTES]
                        .copy_from_slice(&values.to_le_bytes());
                }
            } else {
                insert_entries(table, get_stride(depth), &entries);
                for ngram in ngrams {
                    is_lower_suffix[ngram.suffix as usize] = true;
                }
            }
            Ok(())
        })?;
        table_end -= table_bytes;
        is_suffix = is_lower_suffix;
    }
    Ok(bytes)
}
