//! The search graph, and n-best extraction by backward A* search.
//!
//! A path is built from the final node, and its priority is its score plus the best score of the
//! node that it starts at. That heuristic is exact, so paths are completed best first.

use std::collections::BinaryHeap;
use std::iter::successors;

use foldhash::HashSet;

use super::features::{DISTORTION, FEATURE_COUNT, FeatureVector, LANGUAGE_MODEL};
use super::options::OptionTable;
use super::phrase::split_words;
use super::scored::Scored;
use crate::preprocessor::Preprocessor;

/// The maximum number of paths per requested translation. Many paths produce the same text.
const MAX_PATHS_PER_TRANSLATION: usize = 200;

pub struct Translation {
    pub text: String,
    pub score: f32,
    pub features: FeatureVector,
    /// The start and the end of each phrase's source span, in the order of the translation.
    pub spans: Vec<(usize, usize)>,
}

/// The application of one translation option.
pub struct Edge {
    pub from_node: usize,
    pub option_index: usize,
    /// The start and the end of the source span.
    pub span: (usize, usize),
    pub lm_log_prob: f32,
    pub distortion: f32,
    /// The weighted sum of all features.
    pub score: f32,
}

#[derive(Clone, Copy)]
struct LatticeNode {
    /// The score of the best path from the initial node.
    best_score: f32,
    /// The head of the linked list of incoming edges.
    last_edge: Option<usize>,
}

/// An element of a linked list of edges, whose elements are stored in a vector.
struct EdgeLink<E> {
    edge: E,
    next: Option<usize>,
}

/// The first node is the initial one, and the last node is the final one.
pub struct TranslationLattice {
    nodes: Vec<LatticeNode>,
    edges: Vec<EdgeLink<Edge>>,
}

impl TranslationLattice {
    pub fn new() -> Self {
        Self { nodes: vec![LatticeNode { best_score: 0.0, last_edge: None }], edges: Vec::new() }
    }

    pub fn get_best_score(&self, node: usize) -> f32 {
        self.nodes[node].best_score
    }

    /// Adds `edge`, and creates `to_node` if it is new.
    pub fn add_edge(&mut self, to_node: usize, edge: Edge) {
        let new_node = LatticeNode { best_score: f32::NEG_INFINITY, last_edge: None };
        self.nodes.resize(self.nodes.len().max(to_node + 1), new_node);
        let score = self.get_best_score(edge.from_node) + edge.score;
        let node = &mut self.nodes[to_node];
        self.edges.push(EdgeLink { edge, next: node.last_edge });
        *node = LatticeNode {
            best_score: node.best_score.max(score),
            last_edge: Some(self.edges.len() - 1),
        };
    }

    /// Returns up to `count` distinct translations, best first.
    pub fn find_n_best(
        &self,
        options: &OptionTable,
        count: usize,
        preprocessor: &Preprocessor,
    ) -> Vec<Translation> {
        // A path is the index in `path_links` of its first edge, or `None` if it is empty.
        let mut path_links = Vec::<EdgeLink<&Edge>>::new();
        let mut translations = Vec::new();
        let mut seen_outputs = HashSet::default();
        let final_node = self.nodes.len() - 1;
        let mut queue = BinaryHeap::from([Scored {
            score: self.get_best_score(final_node),
            item: None::<usize>,
        }]);
        for _ in 0..count.saturating_mul(MAX_PATHS_PER_TRANSLATION) {
            let Some(Scored { score, item: mut path }) =
                queue.pop().filter(|_| translations.len() < count)
            else {
                break;
            };
            // Following the best incoming edges keeps the score. The alternatives are queued.
            let mut node = path.map_or(final_node, |index| path_links[index].edge.from_node);
            while node > 0 {
                let incoming =
                    successors(self.nodes[node].last_edge, |&index| self.edges[index].next);
                let first_new = path_links.len();
                path_links.extend(
                    incoming.map(|index| EdgeLink { edge: &self.edges[index].edge, next: path }),
                );
                let compute_delta = |index: usize| {
                    let edge = path_links[index].edge;
                    self.get_best_score(edge.from_node) + edge.score - self.get_best_score(node)
                };
                let extensions = first_new..path_links.len();
                path = extensions
                    .clone()
                    .max_by(|&left, &right| compute_delta(left).total_cmp(&compute_delta(right)));
                let alternatives = extensions.filter(|&index| Some(index) != path && count > 1);
                queue.extend(alternatives.map(|index| Scored {
                    score: score + compute_delta(index),
                    item: Some(index),
                }));
                node = path.map_or(0, |index| path_links[index].edge.from_node);
            }
            let edges = successors(path, |&index| path_links[index].next)
                .map(|index| path_links[index].edge);
            let output = edges
                .clone()
                .map(|edge| options.get(edge.option_index).target)
                .collect::<Vec<_>>()
                .concat();
            if seen_outputs.contains(&output) {
                continue;
            }
            let tokens: Vec<_> = split_words(&output)
                .map(|word| String::from_utf8_lossy(word).into_owned())
                .collect();
            translations.push(Translation {
                text: preprocessor.join(&tokens),
                score,
                features: sum_features(edges.clone(), options),
                spans: edges.map(|edge| edge.span).collect(),
            });
            seen_outputs.insert(output);
        }
        translations
    }
}

fn sum_features<'a>(edges: impl Iterator<Item = &'a Edge>, options: &OptionTable) -> FeatureVector {
    let mut sums = [0.0; FEATURE_COUNT];
    for edge in edges {
        for (sum, value) in sums.iter_mut().zip(options.get(edge.option_index).features) {
            *sum += value;
        }
        sums[LANGUAGE_MODEL] += edge.lm_log_prob;
        sums[DISTORTION] += edge.distortion;
    }
    sums
}
