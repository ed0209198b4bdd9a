//! Classification of code points into a few Unicode character classes.
//!
//! A code point of the Basic Multilingual Plane takes one table lookup. Others take a binary search.

use regex_syntax::hir::{self, HirKind};

pub struct CharClasses {
    /// The class of each code point of the Basic Multilingual Plane.
    bmp_classes: Vec<u8>,
    /// The sorted ranges that reach beyond that plane.
    supplementary_ranges: Vec<ClassRange>,
    /// The class of code points that match no pattern.
    default_class: u8,
}

/// The code points from `first` to `last`, inclusive.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClassRange {
    first: u32,
    last: u32,
    class: u8,
}

impl CharClasses {
    /// Each of `patterns` is a character class in regex syntax. The classes must be disjoint.
    pub fn new(patterns: &[&str]) -> Self {
        let default_class = patterns.len() as u8;
        let mut bmp_classes = vec![default_class; 0x1_0000];
        let mut supplementary_ranges = Vec::new();
        for (pattern, class) in patterns.iter().zip(0..) {
            let Ok(HirKind::Class(hir::Class::Unicode(set))) =
                regex_syntax::parse(pattern).map(hir::Hir::into_kind)
            else {
                unreachable!("{pattern} is a character class");
            };
            for range in set.ranges() {
                let [first, last] = [range.start(), range.end()].map(u32::from);
                match bmp_classes.get_mut(first as usize..=last as usize) {
                    Some(entries) => entries.fill(class),
                    None => supplementary_ranges.push(ClassRange { first, last, class }),
                }
            }
        }
        supplementary_ranges.sort_unstable();
        Self { bmp_classes, supplementary_ranges, default_class }
    }

    /// Returns the index of the pattern that matches `code_point`, or the number of patterns if
    /// none does.
    #[inline(always)]
    pub fn classify(&self, code_point: u32) -> usize {
        let search_ranges = || {
            let ranges = &self.supplementary_ranges;
            let index = ranges.partition_point(|range| range.last < code_point);
            ranges.get(index).filter(|range| range.first <= code_point).map(|range| &range.class)
        };
        let class = self.bmp_classes.get(code_point as usize).or_else(search_ranges);
        (*class.unwrap_or(&self.default_class)).into()
    }
}
