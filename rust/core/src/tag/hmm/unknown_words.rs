//! The classes of unknown words, which are defined by shape and suffix (Brants 2000).
//!
//! A class's key is the byte `0xff`, then optionally a shape byte, then up to five of the word's
//! last characters in reverse order. `0xff` does not occur in UTF-8, so no key equals a word. The
//! keys are part of the file format.

const MAX_SUFFIX_LENGTH: usize = 5;
/// The key of the class that contains every word.
pub(super) const ROOT_CLASS_KEY: [u8; 1] = [0xff];

/// Calls `visit` with the key of each class of `word`, from the root to the most specific, until
/// it returns `false`.
pub(super) fn visit_word_classes(word: &[u8], mut visit: impl FnMut(&[u8]) -> bool) {
    let word = String::from_utf8_lossy(word);
    let has_char = |predicate: fn(char) -> bool| word.chars().any(predicate);
    let shape_flags = [
        word.starts_with(char::is_uppercase),
        has_char(char::is_lowercase),
        has_char(char::is_alphabetic),
        has_char(char::is_numeric),
        word.contains('-'),
    ];
    let mut key = [ROOT_CLASS_KEY[0]; 2 + 4 * MAX_SUFFIX_LENGTH];
    key[1] = shape_flags.into_iter().fold(0, |shape, flag| 2 * shape + u8::from(flag));
    let mut length = 1;
    let mut suffix = word.chars().rev().take(MAX_SUFFIX_LENGTH);
    while visit(&key[..length]) {
        length += if length == 1 {
            1
        } else if let Some(character) = suffix.next() {
            character.encode_utf8(&mut key[length..]).len()
        } else {
            return;
        };
    }
}
