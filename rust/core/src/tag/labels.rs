//! Assignment of ids to the tags of a corpus, in order of first occurrence.

use super::lattice::MAX_LABELS;
use super::sentences::SentenceBatch;
use crate::collections::Interner;
use crate::error::excerpt;
use crate::message::Parameter;
use crate::{Error, Result, message};

pub(super) struct LabelInterner(Interner);

impl LabelInterner {
    /// Creates an interner in which `initial_labels` have the first ids.
    pub fn new(initial_labels: &[String]) -> Self {
        let mut labels = Interner::with_capacity(64);
        for label in initial_labels {
            labels.intern(label.as_bytes());
        }
        Self(labels)
    }

    /// Returns the id of each token's tag.
    pub fn intern_tags(&mut self, batch: &SentenceBatch) -> Vec<u32> {
        batch.tags.iter().map(|&tag| self.0.intern(batch.bytes(tag))).collect()
    }

    /// Fails if there are more than [`MAX_LABELS`] labels.
    pub fn check_label_count(&self) -> Result<()> {
        if self.0.word_count() <= MAX_LABELS {
            return Ok(());
        }
        let example = excerpt(self.0.word(MAX_LABELS as u32));
        Err(Error::invalid(message![
            "there are more than {MAX_LABELS} tags, such as {example}; is ",
            Parameter::new("target"),
            " the right column?"
        ]))
    }

    pub fn to_names(&self) -> Vec<String> {
        self.0.words().map(|label| String::from_utf8_lossy(label).into_owned()).collect()
    }

    /// Returns the labels of a training corpus. Fails if `token_count` is 0 or no token is tagged.
    pub fn finish(&self, token_count: usize) -> Result<Vec<String>> {
        match self.to_names() {
            _ if token_count == 0 => Err(Error::Empty("tokens to train on")),
            names if names == ["_"] => Err(Error::invalid(message![
                "every tag is \"_\"; select an annotated column with ",
                Parameter::new("target")
            ])),
            names => Ok(names),
        }
    }
}
