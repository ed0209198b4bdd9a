//! Interns the language model's contexts, so that a hypothesis stores one as an integer.

use std::f32::consts::LN_10;

use foldhash::HashMap;

use crate::ngram::{KenlmBinary, KenlmContext};

pub struct LmStates<'a> {
    model: &'a KenlmBinary,
    /// By state id.
    contexts: Vec<KenlmContext>,
    /// Maps the word ids of a context to its state id.
    state_ids: HashMap<Vec<u32>, u32>,
    /// The context after the words that were scored last.
    current: KenlmContext,
    context_buffer: KenlmContext,
    key_buffer: Vec<u32>,
}

impl<'a> LmStates<'a> {
    pub const EMPTY_CONTEXT: u32 = 0;
    pub const SENTENCE_START: u32 = 1;

    pub fn new(model: &'a KenlmBinary) -> Self {
        let mut contexts = vec![KenlmContext::new(); 2];
        model.begin_sentence(&mut contexts[Self::SENTENCE_START as usize]);
        Self {
            model,
            contexts,
            state_ids: HashMap::default(),
            current: KenlmContext::new(),
            context_buffer: KenlmContext::new(),
            key_buffer: Vec::new(),
        }
    }

    /// Returns the natural log probability of `words` after the context `state`.
    pub fn score_words<'b>(&mut self, state: u32, words: impl Iterator<Item = &'b [u8]>) -> f32 {
        self.current.clone_from(&self.contexts[state as usize]);
        let mut log10_sum = 0.0;
        for word in words {
            log10_sum += self.model.score_word(&self.current, word, &mut self.context_buffer).log10;
            std::mem::swap(&mut self.current, &mut self.context_buffer);
        }
        log10_sum * LN_10
    }

    /// Returns the id of the state after the last call of [`Self::score_words`].
    pub fn intern_current_state(&mut self) -> u32 {
        self.key_buffer.clear();
        self.key_buffer.extend(self.current.iter().map(|&(word_id, _backoff)| word_id));
        self.state_ids.get(&self.key_buffer).copied().unwrap_or_else(|| {
            let state = self.contexts.len() as u32;
            self.contexts.push(self.current.clone());
            self.state_ids.insert(self.key_buffer.clone(), state);
            state
        })
    }
}
