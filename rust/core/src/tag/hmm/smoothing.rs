//! Estimation of a smoothed model, with rows for unknown words, from counts (Brants 2000).
//!
//! The rare words of the training data serve as a sample of the unknown words. Each class's
//! distribution over states is interpolated with that of its parent, whose suffix is one character
//! shorter. Each word's distribution is interpolated with that of its class.

use super::model::{Hmm, HmmStructure, HmmWeights, sum_columns};
use super::unknown_words::{ROOT_CLASS_KEY, visit_word_classes};
use crate::collections::{Interner, Vocabulary};

/// A word with a lower count is rare. Counts are fractional after Baum-Welch.
const RARE_WORD_THRESHOLD: f32 = 10.5;
/// The weight of the parent's distribution in a class's, as a number of rare words.
const PARENT_WEIGHT: f32 = 5.0;
/// A class with fewer rare words gets no emission row.
const MIN_CLASS_SIZE: f32 = 2.0;

struct WordClass {
    parent: usize,
    /// The number of rare words in the class.
    size: f32,
    /// The relative frequency of unknown words for which this is the most specific retained class:
    /// 1, plus 1 for each child that is too small to retain.
    unknown_weight: f32,
    /// The distribution over states. It holds counts until it is interpolated.
    state_distribution: Vec<f32>,
}

/// The classes of the rare words. A class has a higher id than its parent.
struct ClassTree {
    keys: Interner,
    classes: Vec<WordClass>,
    /// The number of words that occur once.
    singleton_count: f32,
}

impl ClassTree {
    /// `emissions` has a row of `width` counts per word. The root is interpolated with
    /// `state_priors`.
    fn new(vocabulary: &Vocabulary, emissions: &[f32], width: usize, state_priors: &[f32]) -> Self {
        let mut keys = Interner::with_capacity(vocabulary.word_count());
        let mut singleton_count = 0.0f32;
        let new_class = |parent| WordClass {
            parent,
            size: 0.0,
            unknown_weight: 1.0,
            state_distribution: vec![0.0; state_priors.len()],
        };
        let mut classes = vec![new_class(keys.intern(&ROOT_CLASS_KEY) as usize)];
        for (word, row) in vocabulary.words().zip(emissions.chunks(width)) {
            let frequency = row.iter().sum::<f32>();
            singleton_count += f32::from(frequency < 1.5);
            if frequency > 0.0 && frequency < RARE_WORD_THRESHOLD {
                let mut parent = 0;
                visit_word_classes(word, |key| {
                    let id = keys.intern(key) as usize;
                    if id == classes.len() {
                        classes.push(new_class(parent));
                    }
                    parent = id;
                    classes[id].size += 1.0;
                    for (sum, count) in classes[id].state_distribution.iter_mut().zip(row) {
                        *sum += count / frequency;
                    }
                    true
                });
            }
        }
        for id in 0..classes.len() {
            let (earlier, [class, ..]) = classes.split_at_mut(id) else { continue };
            let priors =
                earlier.get(class.parent).map_or(state_priors, |parent| &parent.state_distribution);
            for (count, prior) in class.state_distribution.iter_mut().zip(priors) {
                *count = (*count + PARENT_WEIGHT * prior) / (class.size + PARENT_WEIGHT);
            }
            if let Some(parent) =
                earlier.get_mut(class.parent).filter(|_| class.size < MIN_CLASS_SIZE)
            {
                parent.unknown_weight += 1.0;
            }
        }
        Self { keys, classes, singleton_count }
    }

    fn is_retained(&self, id: usize) -> bool {
        id == 0 || self.classes[id].size >= MIN_CLASS_SIZE
    }

    /// Returns the most specific retained class of `word`.
    fn find_class(&self, word: &[u8]) -> &WordClass {
        let mut class_id = 0;
        visit_word_classes(word, |key| {
            self.keys
                .id(key)
                .filter(|&id| self.is_retained(id as usize))
                .inspect(|&id| class_id = id as usize)
                .is_some()
        });
        &self.classes[class_id]
    }
}

/// Estimates a model from `counts`, after adding a total pseudocount of `smoothing` to each word
/// and to each row of transitions. If `smoothing` is 0, the model has no unknown-word classes.
pub(super) fn estimate_smoothed_model(
    mut structure: HmmStructure,
    mut counts: HmmWeights,
    smoothing: f32,
) -> Hmm {
    let state_count = structure.labels.len();
    let width = counts.emissions.len() / structure.word_count;
    let mut state_priors: Vec<_> = sum_columns(&counts.emissions, width)[..state_count]
        .iter()
        .map(|&sum| sum as f32 + 1.0)
        .collect();
    let total: f32 = state_priors.iter().sum();
    for prior in &mut state_priors {
        *prior /= total;
    }
    for row in counts.transitions.chunks_mut(state_count).chain([&mut counts.start[..]]) {
        let pseudocount = if row.iter().any(|&count| count > 0.0) { smoothing } else { 1.0 };
        row.iter_mut().zip(&state_priors).for_each(|(count, prior)| *count += pseudocount * prior);
    }
    if smoothing == 0.0 {
        return structure.into_model(counts);
    }

    let tree = ClassTree::new(&structure.vocabulary, &counts.emissions, width, &state_priors);
    for (word, row) in structure.vocabulary.words().zip(counts.emissions.chunks_mut(width)) {
        for (count, probability) in row.iter_mut().zip(&tree.find_class(word).state_distribution) {
            *count += smoothing * probability;
        }
    }
    // As in Good-Turing estimation, the total count of unknown words is the number of singletons.
    let retained: Vec<_> = (0..tree.classes.len()).filter(|&id| tree.is_retained(id)).collect();
    let total_weight = retained.iter().map(|&id| tree.classes[id].unknown_weight).sum::<f32>();
    let scale = tree.singleton_count.max(1.0) / total_weight;
    for class in retained.iter().map(|&id| &tree.classes[id]) {
        let class_count = scale * class.unknown_weight;
        counts
            .emissions
            .extend(class.state_distribution.iter().map(|probability| class_count * probability));
        counts.emissions.resize(counts.emissions.len() + width - state_count, 0.0);
    }
    let class_keys = retained.iter().map(|&id| tree.keys.word(id as u32));
    let entries: Vec<_> = structure.vocabulary.words().chain(class_keys).collect();
    structure.vocabulary = Vocabulary::new(&entries);
    structure.into_model(counts)
}
