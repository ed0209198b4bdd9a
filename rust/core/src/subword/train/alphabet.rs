//! Selects the characters that get a token in a character-level vocabulary.

use std::cmp::Reverse;

use crate::{Job, Parameter, message};

/// Returns the most frequent `max_size` characters of `words` with their counts, most frequent
/// first. `words` has pairs of a word and its count. A notice reports any omitted characters.
pub fn select_alphabet(words: &[(&str, u64)], max_size: usize, job: &Job) -> Vec<(char, u64)> {
    let mut counts = Vec::new();
    for &(word, count) in words {
        for character in word.chars() {
            if counts.len() <= character as usize {
                counts.resize(character as usize + 1, 0);
            }
            counts[character as usize] += count;
        }
    }
    let mut alphabet: Vec<_> = (0..)
        .zip(counts)
        .filter(|&(_, count)| count > 0)
        .filter_map(|(code_point, count)| Some((char::from_u32(code_point)?, count)))
        .collect();
    alphabet.sort_by_key(|&(_, count)| Reverse(count));
    if alphabet.len() > max_size {
        let omitted_count = alphabet.len() - max_size;
        job.add_notice(message![
            "rare characters that get no token at this ",
            Parameter::new("vocab_size"),
            ": {omitted_count}"
        ]);
        alphabet.truncate(max_size);
    }
    alphabet
}
