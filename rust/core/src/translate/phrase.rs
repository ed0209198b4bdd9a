//! A phrase is stored as the bytes of its words, each followed by [`WORD_TERMINATOR`].

/// This byte never occurs in UTF-8.
pub const WORD_TERMINATOR: u8 = 0xff;

pub fn split_words(phrase: &[u8]) -> impl Iterator<Item = &[u8]> {
    phrase.split_inclusive(|&byte| byte == WORD_TERMINATOR).map(|word| &word[..word.len() - 1])
}

/// A sentence whose bytes contain each span of words as a phrase.
pub struct PhraseSentence {
    text: Vec<u8>,
    /// The offset in `text` of each word, followed by the length of `text`.
    offsets: Vec<usize>,
}

impl PhraseSentence {
    pub fn new<'a>(words: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut text = Vec::new();
        let mut offsets = vec![0];
        for word in words {
            text.extend(word.iter().chain([&WORD_TERMINATOR]));
            offsets.push(text.len());
        }
        Self { text, offsets }
    }

    pub fn word_count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Returns the phrase of the words in `start..end`.
    pub fn get_phrase(&self, start: usize, end: usize) -> &[u8] {
        &self.text[self.offsets[start]..self.offsets[end]]
    }
}
