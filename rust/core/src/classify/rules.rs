//! Ordered rules: the first rule that matches anywhere in a text determines its label.
//!
//! An Aho-Corasick automaton finds all keywords, and one multi-pattern regex reports which patterns
//! match. Each scans the text once.

use std::ops::Range;

use aho_corasick::AhoCorasick;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_automata::{Input, MatchKind, PatternSet};
use serde::Deserialize;
use unicode_segmentation::UnicodeSegmentation;

use super::classifier::Classifier;
use crate::text::Record;
use crate::{Error, Result};

#[derive(Deserialize)]
pub struct Rule {
    /// An index in the classifier's labels.
    label: usize,
    text: String,
    /// Whether `text` is a regular expression rather than a keyword.
    is_pattern: bool,
}

pub struct RuleClassifier {
    labels: Vec<String>,
    default_label: usize,
    lowercase: bool,
    rules: Vec<Rule>,
    keyword_matcher: AhoCorasick,
    /// The index in `rules` of each keyword.
    keyword_rules: Vec<usize>,
    pattern_matcher: Regex,
    /// The index in `rules` of each pattern.
    pattern_rules: Vec<usize>,
}

/// Collapses whitespace to single spaces, and converts to lowercase if `lowercase` is set.
fn normalize_text(text: &str, lowercase: bool) -> String {
    let collapsed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if lowercase { collapsed.to_lowercase() } else { collapsed }
}

/// Whether Unicode puts a word boundary between the two characters around byte `offset`.
fn is_word_boundary(text: &str, offset: usize) -> bool {
    let (Some(before), Some(after)) =
        (text[..offset].chars().next_back(), text[offset..].chars().next())
    else {
        return true;
    };
    // A combining mark joins the next character only if it follows a letter, so supply one.
    let probe = format!("{}{before}{after}", if before.is_alphanumeric() { "" } else { "a" });
    (before.is_ascii() && !before.is_alphanumeric())
        || probe
            .split_word_bound_indices()
            .any(|(start, _)| start == probe.len() - after.len_utf8())
}

fn compile_patterns(patterns: &[&str], ignore_case: bool) -> Result<Regex> {
    let config = Regex::config()
        .match_kind(MatchKind::All)
        .nfa_size_limit(Some(1 << 28))
        .hybrid_cache_capacity(1 << 26);
    Regex::builder()
        .configure(config)
        .syntax(syntax::Config::new().case_insensitive(ignore_case))
        .build_many(patterns)
        .map_err(|error| {
            let pattern = error.pattern().map_or("", |id| patterns[id.as_usize()]);
            let cause = error.syntax_error().map_or(error.to_string(), ToString::to_string);
            let summary = cause.lines().last().unwrap_or_default();
            Error::invalid(format!("the pattern {pattern:?} cannot be used: {summary}"))
        })
}

impl RuleClassifier {
    pub fn new(
        labels: Vec<String>,
        default_label: usize,
        lowercase: bool,
        rules: Vec<Rule>,
    ) -> Result<Self> {
        let mut label_indices = rules.iter().map(|rule| rule.label).chain([default_label]);
        if label_indices.any(|label| label >= labels.len()) {
            return Err(Error::corrupt_model("a rule has no label"));
        }
        let (pattern_rules, keyword_rules): (Vec<_>, Vec<_>) =
            (0..rules.len()).partition(|&index| rules[index].is_pattern);
        let patterns: Vec<_> = pattern_rules.iter().map(|&index| &*rules[index].text).collect();
        let pattern_matcher = compile_patterns(&patterns, lowercase)?;
        let keywords =
            keyword_rules.iter().map(|&index| normalize_text(&rules[index].text, lowercase));
        let keyword_matcher = AhoCorasick::new(keywords)
            .map_err(|error| Error::invalid(format!("there are too many keywords: {error}")))?;
        Ok(Self {
            labels,
            default_label,
            lowercase,
            rules,
            keyword_matcher,
            keyword_rules,
            pattern_matcher,
            pattern_rules,
        })
    }

    fn find_first_rule(&self, text: &str) -> Option<&Rule> {
        let mut first_index = None;
        if !self.keyword_rules.is_empty() {
            let text = normalize_text(text, self.lowercase);
            let is_on_boundaries = |span: Range<usize>| {
                is_word_boundary(&text, span.start) && is_word_boundary(&text, span.end)
            };
            for keyword_match in self.keyword_matcher.find_overlapping_iter(&text) {
                let index = self.keyword_rules[keyword_match.pattern().as_usize()];
                if first_index.is_none_or(|first| index < first)
                    && is_on_boundaries(keyword_match.range())
                {
                    first_index = Some(index);
                }
            }
        }
        if let Some(&first_pattern) = self.pattern_rules.first()
            && first_index.is_none_or(|first| first_pattern < first)
        {
            let mut matches = PatternSet::new(self.pattern_rules.len());
            self.pattern_matcher.which_overlapping_matches(&Input::new(text), &mut matches);
            let pattern_index = matches.iter().next().map(|id| self.pattern_rules[id.as_usize()]);
            first_index = pattern_index.into_iter().chain(first_index).min();
        }
        first_index.map(|index| &self.rules[index])
    }
}

impl Classifier for RuleClassifier {
    fn labels(&self) -> &[String] {
        &self.labels
    }

    fn predict(&self, record: &Record, probabilities: &mut [f32]) -> Result<()> {
        let rule = self.find_first_rule(&record.text());
        probabilities.fill(0.0);
        probabilities[rule.map_or(self.default_label, |rule| rule.label)] = 1.0;
        Ok(())
    }

    fn explain(&self, record: &Record, label: usize, _: usize) -> Result<Vec<(String, f32)>> {
        let contribution = self
            .find_first_rule(&record.text())
            .map(|rule| (rule.text.clone(), if rule.label == label { 1.0 } else { -1.0 }));
        Ok(contribution.into_iter().collect())
    }
}
